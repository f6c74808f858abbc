#include "shelf.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checkpoints/lmdb/database.hpp"
#include "memory_store.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string postgres_url() {
  const char* url = std::getenv("PERDURE_TEST_POSTGRES");
  return url != nullptr ? url : "";
}

std::vector<std::string> keys(const Transaction& transaction, const std::string& prefix) {
  std::vector<std::string> found;
  for (const Row& row : transaction.rows(under(prefix))) {
    found.emplace_back(row.key);
  }
  return found;
}

}  // namespace

bool has_postgres() {
  if (postgres_url().empty()) {
    WARN("skipped on PostgreSQL, as PERDURE_TEST_POSTGRES is not set");
  }
  return !postgres_url().empty();
}

const std::vector<Backend>& backends() {
  static const std::vector<Backend> all =
      has_postgres() ? std::vector{Backend::lmdb, Backend::postgres} : std::vector{Backend::lmdb};
  return all;
}

std::vector<Backend> backends_and_memory() {
  std::vector<Backend> all = backends();
  all.push_back(Backend::memory);
  return all;
}

Commit one_event(Seq seq, std::string bytes) {
  Commit commit{.expected = seq - 1, .summary = "{}"};
  commit.batches.push_back({{seq, seq}, std::move(bytes)});
  return commit;
}

Shelf::Shelf(Backend backend)
    : backend_(backend),
      location_(backend == Backend::lmdb ? scratch_.path().string() : postgres_url()) {
  if (backend == Backend::postgres) {
    sql("drop schema if exists perdure cascade");
  }
  open();
}

void Shelf::open(Intent intent) {
  if (backend_ == Backend::memory) {
    storage.store = storage.store ? std::move(storage.store) : memory_store();
    return;
  }
  storage.store.reset();
  storage = open_store(location_, intent);
}

Session Shelf::loaded(const std::string& id) const { return load(find_session(storage, id)); }

Session Shelf::converse(const std::string& id, int turns, const std::vector<Event>& opening) const {
  Journal journal(store(), store().own(id), {});
  journal.record(Began{.nonce = id}, 0);
  journal.record(AgentSet{.agent = {.name = id, .model = ModelSettings()}}, 0);
  for (const Event& event : opening) {
    journal.record(event, 0);
  }
  for (int turn = 1; turn <= turns; ++turn) {
    journal.record(MessageAdded{.text = "Question " + std::to_string(turn)}, turn);
    journal.record(ModelAsked{}, turn);
    journal.record(ModelReplied{.text = "Answer"}, turn);
    journal.record(TurnEnded{}, turn);
    journal.commit();
  }
  return journal.session();
}

void Shelf::damage(Record record, const std::string& id) {
  const auto kind = static_cast<std::size_t>(record);
  if (backend_ == Backend::postgres) {
    const std::array<std::string, 4> rows = {
        "id = '" + id + "'", "session = '" + id + "' order by last desc",
        "session = '" + id + "' order by turn desc", "true order by hash desc"};
    sql(
        fmt::format("update {0} set {1} = set_bit({1}, 80, 1 - get_bit({1}, 80)) "
                    "where ctid = (select ctid from {0} where {2} limit 1)",
                    std::array{"sessions", "batches", "snapshots", "blobs"}.at(kind),
                    record == Record::head ? "summary" : "record", rows.at(kind)));
  } else {
    const std::array<std::string, 4> prefixes = {"h/" + id, "s/" + id + "/e/", "s/" + id + "/p/",
                                                 "b/"};
    underneath([&](Transaction& transaction) {
      const std::string key = keys(transaction, prefixes.at(kind)).back();
      std::string value(transaction.get(key).value());
      value[value.size() / 2] ^= 1;
      transaction.put(key, value);
    });
  }
  open();
}

void Shelf::set_format(int version) {
  storage.store.reset();
  if (backend_ == Backend::postgres) {
    sql(fmt::format("update format set version = {}", version));
  } else {
    underneath([&](Transaction& transaction) {
      put_checked(transaction, "format", std::to_string(version));
    });
  }
}

std::size_t Shelf::bytes_of(const std::string& id) {
  if (backend_ == Backend::postgres) {
    return std::stoul(sql(fmt::format(
        "select coalesce(sum(length(record)), 0) from (select record from blobs union all "
        "select record from batches where session = '{0}' union all "
        "select record from snapshots where session = '{0}' union all "
        "select record from letters where session = '{0}' union all "
        "select hash::bytea from holds where session = '{0}') records",
        id)));
  }
  std::size_t bytes = 0;
  underneath([&](const Transaction& transaction) {
    for (const std::string& prefix : {"s/" + id + "/", std::string("b/")}) {
      for (const std::string& key : keys(transaction, prefix)) {
        bytes += transaction.get(key).value().size();
      }
    }
  });
  open();
  return bytes;
}

// A row's xmin is the transaction that wrote it.
std::string Shelf::contents() const {
  if (backend_ == Backend::lmdb) {
    return read_file(scratch_.path() / "data.mdb", SIZE_MAX / 2);
  }
  return sql(
      "select query_to_xml('select xmin, ctid from ' || tablename, false, false, '') "
      "from pg_tables where schemaname = 'perdure' order by tablename");
}

std::string Shelf::sql(const std::string& statement) const {
  std::vector<std::string> words = {"psql",
                                    "-XAtq",
                                    "--set=ON_ERROR_STOP=1",
                                    "--output=" + (scratch_.path() / "rows").string(),
                                    "--command=set search_path = perdure",
                                    "--command=set client_min_messages = warning",
                                    "--command=" + statement,
                                    location_};
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t psql = 0;
  int status = 0;
  REQUIRE(posix_spawnp(&psql, "psql", nullptr, nullptr, arguments.data(), environ) == 0);
  REQUIRE((waitpid(psql, &status, 0) == psql && status == 0));
  return std::string(trim(read_file(scratch_.path() / "rows", SIZE_MAX / 2)));
}

void Shelf::underneath(const std::function<void(Transaction&)>& change) {
  storage.store.reset();
  Database(scratch_.path(), true).write(change);
}

}  // namespace perdure
