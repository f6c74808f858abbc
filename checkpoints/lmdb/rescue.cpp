#include "checkpoints/lmdb/rescue.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>

#include <boost/icl/interval_set.hpp>
#include <fmt/format.h>

#include "checkpoints/catalog_rows.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/kept_usage.hpp"
#include "checkpoints/keyed/index.hpp"
#include "checkpoints/keyed/lists.hpp"
#include "checkpoints/keyed/log.hpp"
#include "checkpoints/keyed/sharing.hpp"
#include "checkpoints/keyed/staging.hpp"
#include "checkpoints/lmdb/database.hpp"
#include "checkpoints/lmdb/salvage.hpp"
#include "checkpoints/lmdb/store.hpp"
#include "checkpoints/notes/notes.hpp"
#include "checkpoints/notes/scope.hpp"
#include "checkpoints/reader.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr std::size_t bytes_per_commit = std::size_t{8} << 20U;

// Stands where a record was lost. It fails its checksum.
constexpr std::string_view lost_record = "lost";

class Losses {
 public:
  void add(const KeyRange& gap) { keys_ += Keys::interval_type::right_open(gap.first, gap.end); }

  [[nodiscard]] bool any() const { return !keys_.empty(); }

  [[nodiscard]] bool in(const KeyRange& range) const {
    return intersects(keys_, Keys::interval_type::right_open(range.first, range.end));
  }

  [[nodiscard]] bool of(const Transaction& transaction, const std::string& key) const {
    return in(only(key)) && !transaction.get(key);
  }

 private:
  using Keys = boost::icl::interval_set<std::string>;
  Keys keys_;
};

struct Copied {
  Losses lost;
  bool is_latest = true;  // As far as the witness and the file itself can tell.
  std::set<std::string> sessions;
  std::vector<std::string> headless;
  std::string staged;  // The prefix of a large write's edits that were not in place yet.
};

// An index is read only together with its twins. The ledger is made again, and users ask for new
// tokens. The queue is made again too. A move's outcome may be among what is lost, so the copy must
// not take that move for one that is still open.
bool is_left_out(std::string_view key) {
  return key.starts_with(ledger_prefix) || key.starts_with(twin_prefix) ||
         key.starts_with("token/") || key.starts_with("u/") ||
         (key.starts_with("move/") && key.ends_with("/opened"));
}

// Nothing could make these rows of an index again, so each that is sound gets a new twin.
bool needs_twin(std::string_view key) {
  return key.starts_with("hook/") || key.starts_with("cron/") || key.starts_with("move/") ||
         key.starts_with(kept_usage_prefix);
}

void put_rows(Transaction& transaction,
              const std::vector<std::pair<std::string, std::string>>& rows) {
  for (const auto& [key, value] : rows) {
    if (!needs_twin(key)) {
      transaction.put(key, value);
    } else if (is_sound({key, value})) {
      apply_changes(transaction, {{key, std::string(checked({key, value}))}});
    }
  }
}

// Leaves out the bookkeeping that is damaged, and counts that as lost.
Copied copy_rows(const std::string& source, Database& copy) {
  std::vector<std::pair<std::string, std::string>> rows;
  std::size_t bytes = 0;
  const auto commit = [&] {
    copy.write([&](Transaction& transaction) { put_rows(transaction, rows); });
    rows.clear();
    bytes = 0;
  };
  Copied copied;
  std::uint64_t recorded = UINT64_MAX;
  const lmdb::Salvage found = lmdb::salvage(source, [&](Row row) {
    if (row.key == transaction_key) {
      recorded = is_sound(row) ? number_after("", checked(row)) : recorded;
    } else if (is_bookkeeping(row.key) && !is_sound(row)) {
      copied.lost.add(only(row.key));
    } else if (row.key.starts_with(listings_prefix)) {
      // The catalog is made again. It may be all that still names a session.
      if (const std::string id = is_sound(row) ? session_placed_by(row.key) : ""; !id.empty()) {
        copied.sessions.insert(id);
      }
    } else if (!is_left_out(row.key)) {
      bytes += row.key.size() + row.value.size();
      rows.emplace_back(row.key, row.value);
    }
    if (bytes > bytes_per_commit) {
      commit();
    }
  });
  commit();
  for (const KeyRange& gap : found.gaps) {
    copied.lost.add(gap);
  }
  copied.is_latest = recorded >= found.transaction &&
                     found.transaction >= lmdb::WitnessFile(source, false).read().durable;
  return copied;
}

// All that any record still names.
std::set<std::string> sessions_named(const Transaction& transaction) {
  std::set<std::string> ids;
  for (const auto& some : {names_under(transaction, head_key("")), ids_with_records(transaction)}) {
    ids.insert(some.begin(), some.end());
  }
  for (const std::string& place : names_under(transaction, "t/")) {  // Format 1 lists them here.
    ids.insert(place.substr(sizeof(Milliseconds)));
  }
  return ids;
}

std::optional<HeadRow> sound_head(const Transaction& transaction, const std::string& id) {
  std::optional<HeadRow> head;
  static_cast<void>(damage_in([&] { head = get_head_row(transaction, id); }));
  return head;
}

// The heads that these sessions would have, if their logs end where they can no longer be read.
std::map<std::string, HeadRow> heads_from_logs(const std::string& directory,
                                               const std::vector<std::string>& ids) {
  const std::unique_ptr<LocalStore> store = open_lmdb_store(directory, Access::read);
  std::map<std::string, HeadRow> heads;
  for (const std::string& id : ids) {
    const Log log = open_remains(*store, id);
    heads[id] = {.seq = log.head.seq - 1, .summary = serialize(encode(log.summary))};
  }
  return heads;
}

// A head says nothing that the log and the inbox do not, if those are sure to be whole.
void mend_head(Transaction& transaction, const std::string& id, HeadRow head, const Losses& lost) {
  const std::string inbox = key_of(id, "i/");
  const KeyRange later = numbered(key_of(id, "e/"), {head.seq + 1, UINT64_MAX});
  if (head.seq == 0 || any_in(transaction, later) || lost.in({later.first, under(inbox).end})) {
    transaction.put(head_key(id), lost_record);
    return;
  }
  if (const std::vector<std::string> entries = names_under(transaction, inbox); !entries.empty()) {
    head.drained = number_after("", entries.front()) - 1;
    head.posted = number_after("", entries.back());
  }
  put_head_row(transaction, id, head);
}

// A missing event, snapshot, blob or inbox entry is noticed by whoever needs it. These would not
// be.
void mend_session(Transaction& transaction, const std::string& id, const Losses& lost) {
  if (const KeyRange index = under(key_of(id, "x/")); lost.in(index)) {
    transaction.erase_range(index);
  }
  if (const auto head = sound_head(transaction, id);
      head && lost.of(transaction, backlog_key(id))) {
    put_checked(transaction, backlog_key(id), number_bytes(head->seq));
  }
  if (const std::string queued = key_of(id, "u");
      transaction.get(queued) || lost.of(transaction, queued) || lost.of(transaction, "w/" + id) ||
      (transaction.get(key_of(id, "z")) && lost.in(under("z/")))) {
    transaction.erase(queued);
    wake(transaction, id);
  }
}

// Some of the notes' rows were under the prefix `staged`, if there is one.
void mend_scopes(Transaction& transaction, const Losses& lost, const std::string& staged) {
  std::set<std::string> prefixes;
  for (const std::string& scope : names_under(transaction, totals_key(""))) {
    prefixes.insert(prefix_of(scope));
    if (lost.in(under(prefix_of(scope))) || lost.in(under(staged + prefix_of(scope)))) {
      transaction.put(totals_key(scope), lost_record);
    }
  }
  // Nothing could find or forget the notes of a scope that has lost its name.
  KeyRange rest = under("n/");
  for (const std::string& prefix : prefixes) {
    transaction.erase_range({rest.first, prefix});
    rest.first = under(prefix).end;
  }
  transaction.erase_range(rest);
}

Copied copy_store(const std::string& source, const std::string& directory) {
  Database::create(directory);
  Database copy(directory, true);
  Copied copied = copy_rows(source, copy);
  copy.read([&](const Transaction& transaction) {
    if (!transaction.get(format_key)) {
      throw Error(Error::Kind::damaged, "no record of the store can be read; use a backup");
    }
    copied.sessions.merge(sessions_named(transaction));
    // What an import left when it was killed never had a head.
    std::ranges::copy_if(copied.sessions, std::back_inserter(copied.headless), [&](const auto& id) {
      return damage_in([&] { static_cast<void>(get_head_row(transaction, id)); }) ||
             copied.lost.of(transaction, head_key(id));
    });
  });
  copied.staged = copy.query(visible_edits);
  StagingKeys(copy).settle();
  return copied;
}

// A parent would start a subagent anew of which no record is left, and that would repeat its calls.
std::vector<std::string> vanished_children(const std::string& directory, const Copied& copied) {
  const std::unique_ptr<LocalStore> store = open_lmdb_store(directory, Access::read);
  std::vector<std::string> vanished;
  for (const std::string& id : copied.sessions) {
    Session parent;
    const auto load = [&] {
      const std::optional<Log> log = open_log(*store, id);
      parent = log ? load_state(*log) : Session();
    };
    if (!copied.lost.in(under(head_key(child_id(id, "")))) || damage_in(load)) {
      continue;
    }
    for (const Call& call : parent.calls.open) {
      const std::string child = child_id(id, call.id);
      if (call.started_at != 0 && find_subagent(parent.config.agent, call.tool) != nullptr &&
          !copied.sessions.contains(child) && copied.lost.in(under(head_key(child)))) {
        vanished.push_back(child);
      }
    }
  }
  return vanished;
}

Copied fill(const std::string& directory, const std::string& source) {
  Copied copied = copy_store(source, directory);
  const std::map<std::string, HeadRow> heads = heads_from_logs(directory, copied.headless);
  Database(directory, true).write([&](Transaction& transaction) {
    const Losses& lost = copied.lost;
    const std::set<std::string>& ids = copied.sessions;
    for (const auto& [id, head] : heads) {
      mend_head(transaction, id, head, lost);
    }
    for (const std::string& id : ids) {
      mend_session(transaction, id, lost);
    }
    mend_sharing(transaction, ids);
    mend_scopes(transaction, lost, copied.staged);
  });
  const std::vector<std::string> vanished = vanished_children(directory, copied);
  Database(directory, true).write([&](Transaction& transaction) {
    for (const std::string& id : vanished) {
      transaction.put(head_key(id), lost_record);
    }
  });
  return copied;
}

}  // namespace

bool is_bookkeeping(std::string_view key) {
  const std::string_view rest = key.substr(key.find('/', 2) + 1);
  return key == format_key || key.starts_with("q/") || key.starts_with(listings_prefix) ||
         (key.starts_with("s/") && (rest.starts_with("c/") || rest.starts_with('l') ||
                                    rest == "w" || rest.starts_with("b/")));
}

std::string rescue_store(const std::string& source, const std::string& target) {
  // Half a copy must not pass for a store.
  const std::string draft = target + '/' + lmdb::draft_prefix + random_name(8);
  std::filesystem::create_directory(draft);
  Copied copied;
  try {
    copied = fill(draft, source);
    std::filesystem::rename(lmdb::data_file_in(draft), lmdb::data_file_in(target));
    std::filesystem::rename(lmdb::WitnessFile::path_in(draft), lmdb::WitnessFile::path_in(target));
  } catch (...) {
    std::filesystem::remove_all(draft);
    throw;
  }
  std::filesystem::remove_all(draft);
  sync_directory(target);

  const bool lossy = copied.lost.any();
  return fmt::format(
      "the store in {} is damaged, and {} now holds {}{}", source, target,
      lossy ? "the records that could be read. A session of which no record is left cannot be named"
            : "all of its records",
      copied.is_latest
          ? ""
          : ". The latest commits may be missing, so a session may repeat its last calls");
}

}  // namespace perdure
