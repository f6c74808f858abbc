#include "checkpoints/lmdb/rescue.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <set>

#include <boost/icl/interval_set.hpp>
#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "checkpoints/lmdb/heads.hpp"
#include "checkpoints/lmdb/lists.hpp"
#include "checkpoints/lmdb/notes.hpp"
#include "checkpoints/lmdb/records.hpp"
#include "checkpoints/lmdb/scope.hpp"
#include "checkpoints/lmdb/sharing.hpp"
#include "checkpoints/lmdb/store.hpp"
#include "checkpoints/lmdb/survey.hpp"
#include "checkpoints/reader.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr std::size_t bytes_per_commit = std::size_t{8} << 20U;

// Stands where a record was lost. It fails its checksum.
constexpr std::string_view lost_record = "lost";

bool is_bookkeeping(std::string_view key) {
  const std::string_view rest = key.substr(key.find('/', 2) + 1);
  return key == format_key || key.starts_with("q/") ||
         (key.starts_with("s/") && (rest == "t" || rest == "w" || rest.starts_with("b/")));
}

class Losses {
 public:
  void add(const lmdb::Gap& gap) { keys_ += Keys::interval_type::right_open(gap.low, gap.high); }

  [[nodiscard]] bool any() const { return !keys_.empty(); }

  // Of a key from `low` up to, but without, `high`.
  [[nodiscard]] bool between(const std::string& low, const std::string& high) const {
    return intersects(keys_, Keys::interval_type::right_open(low, high));
  }

  // Of a key that starts with `prefix`.
  [[nodiscard]] bool under(const std::string& prefix) const {
    return between(prefix, prefix + std::string(longest_key, '\xFF'));
  }

  [[nodiscard]] bool of(const Transaction& transaction, const std::string& key) const {
    return between(key, key + '\0') && !transaction.get(key);
  }

 private:
  using Keys = boost::icl::interval_set<std::string>;
  static constexpr std::size_t longest_key = 511;  // LMDB's limit.

  Keys keys_;
};

// Leaves out the bookkeeping that is damaged, and counts that as lost.
Losses copy_rows(const lmdb::Version& version, Database& copy) {
  std::vector<std::pair<std::string, std::string>> rows;
  std::size_t bytes = 0;
  const auto commit = [&] {
    copy.write([&](Transaction& transaction) {
      for (const auto& [key, value] : rows) {
        transaction.put(key, value);
      }
    });
    rows.clear();
    bytes = 0;
  };
  Losses lost;
  const lmdb::Survey found = lmdb::salvage(version, [&](const lmdb::Node& row) {
    const std::string key(row.key);
    if (key.starts_with("l/")) {
      return;  // The ledger is rebuilt from the logs.
    }
    const std::string stored = version.file->value(row);
    std::string value = stored.substr(std::min(lmdb::key_mark_size, stored.size()));
    if (stored.size() < row.size || (is_bookkeeping(key) && !is_sound({key, value}))) {
      lost.add({key, key + '\0'});
      return;
    }
    bytes += key.size() + value.size();
    rows.emplace_back(key, std::move(value));
    if (bytes > bytes_per_commit) {
      commit();
    }
  });
  commit();
  for (const lmdb::Gap& gap : found.gaps) {
    lost.add(gap);
  }
  return lost;
}

// All that any record still names.
std::set<std::string> sessions_named(const Transaction& transaction) {
  std::set<std::string> ids;
  for (const char* prefix : {"h/", "s/"}) {
    transaction.scan(prefix, [&](Transaction::Row row) {
      ids.emplace(row.key.substr(2, row.key.find('/', 2) - 2));
    });
  }
  for (Listed& listed : list_recent(transaction, {}, SIZE_MAX)) {
    ids.insert(std::move(listed.session));
  }
  return ids;
}

bool has_sound_head(const Transaction& transaction, const std::string& id) {
  const std::string key = head_key(id);
  return is_sound({key, transaction.get(key).value_or(lost_record)});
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
  const std::string after_log = key_of(id, "e/") + number_bytes(head.seq + 1);
  if (head.seq == 0 || transaction.seek(after_log, key_of(id, "e/")) ||
      lost.between(after_log, inbox) || lost.under(inbox)) {
    transaction.put(head_key(id), lost_record);
    return;
  }
  for_each_key(transaction, inbox, [&](const std::string& key) {
    head.drained = head.posted == 0 ? number_after(inbox, key) - 1 : head.drained;
    head.posted = number_after(inbox, key);
  });
  put_head_row(transaction, id, head);
}

// A missing event, snapshot, blob or letter is noticed by whoever needs it. These would not be.
void mend_session(Transaction& transaction, const std::string& id, const Losses& lost) {
  if (lost.under(key_of(id, "x/"))) {
    erase_all(transaction, key_of(id, "x/"));
  }
  if (has_sound_head(transaction, id) && lost.of(transaction, "q/" + id)) {
    queue_session(transaction, id, get_head_row(transaction, id).value().seq);
  }
  if (lost.of(transaction, "w/" + id)) {
    poke(transaction, id);
  }
}

void mend_scopes(Transaction& transaction, const Losses& lost) {
  std::set<std::string> named;
  for_each_key(transaction, totals_key(""), [&](const std::string& key) {
    const std::string prefix = prefix_of(key.substr(totals_key("").size()));
    named.insert(prefix);
    if (lost.under(prefix)) {
      transaction.put(key, lost_record);
    }
  });
  // Nothing could find or forget the notes of a scope that has lost its name.
  for_each_key(transaction, "n/", [&](const std::string& key) {
    if (!named.contains(key.substr(0, prefix_of("").size()))) {
      transaction.erase(key);
    }
  });
}

struct Copied {
  Losses lost;
  std::set<std::string> sessions;
  std::vector<std::string> headless;
};

Copied copy_store(const lmdb::Version& version, const std::string& directory) {
  Database::create(directory);
  Database copy(directory, true);
  Copied copied{copy_rows(version, copy)};
  copy.write([](Transaction& transaction) {
    if (!transaction.seek("\x01", "")) {
      throw Error(Error::Kind::damaged, "no record of the store can be read; use a backup");
    }
    mark_format(transaction);
  });
  copy.read([&](const Transaction& transaction) {
    copied.sessions = sessions_named(transaction);
    // What an import left when it was killed never had a head.
    std::ranges::copy_if(copied.sessions, std::back_inserter(copied.headless), [&](const auto& id) {
      return transaction.get(head_key(id)) ? !has_sound_head(transaction, id)
                                           : copied.lost.of(transaction, head_key(id));
    });
  });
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
    if (!copied.lost.under(head_key(child_id(id, ""))) || damage_in(load)) {
      continue;
    }
    for (const Call& call : parent.calls.open) {
      const std::string child = child_id(id, call.id);
      if (call.started_at != 0 && find_subagent(parent.config.agent, call.tool) != nullptr &&
          !copied.sessions.contains(child) && copied.lost.under(head_key(child))) {
        vanished.push_back(child);
      }
    }
  }
  return vanished;
}

// Returns whether rows may have been lost.
bool fill(const std::string& directory, const lmdb::Version& version) {
  const Copied copied = copy_store(version, directory);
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
    mend_list(transaction, ids);
    mend_sharing(transaction, ids);
    mend_scopes(transaction, lost);
  });
  const std::vector<std::string> vanished = vanished_children(directory, copied);
  Database(directory, true).write([&](Transaction& transaction) {
    for (const std::string& id : vanished) {
      transaction.put(head_key(id), lost_record);
    }
  });
  return copied.lost.any();
}

}  // namespace

void check_bookkeeping(const Transaction& transaction) {
  for (const char* prefix : {"q/", "s/"}) {
    transaction.scan(prefix, [&](Transaction::Row row) {
      if (is_bookkeeping(row.key) && !is_sound(row)) {
        throw transaction.damage(lmdb::row_finding({row.key}));
      }
    });
  }
}

std::string rescue_store(const std::string& source, const std::string& target) {
  const lmdb::DataFile file(data_file_in(source));
  const lmdb::WitnessFile witness_file(source, false);
  const std::optional<lmdb::Witness> witness = witness_file.read();
  const lmdb::Version version = lmdb::latest_version(file, witness_file);
  const bool is_last =
      version.has_witness ||
      (file.meta(0) && file.meta(1) && (!witness || witness->meta.commit < version.meta.commit));

  // Half a copy must not pass for a store.
  const std::string draft = target + "/.perdure-" + random_name(8);
  std::filesystem::create_directory(draft);
  bool lossy = false;
  try {
    lossy = fill(draft, version);
    std::filesystem::rename(data_file_in(draft), data_file_in(target));
    std::filesystem::rename(lmdb::WitnessFile::path_in(draft), lmdb::WitnessFile::path_in(target));
  } catch (...) {
    std::filesystem::remove_all(draft);
    throw;
  }
  std::filesystem::remove_all(draft);
  sync_directory(target);

  return fmt::format(
      "the store in {0} is damaged, and {1} now holds {2}. `perdure verify --store {1}` names the "
      "sessions and scopes that are not whole{3}{4}",
      source, target, lossy ? "the records that could be read" : "all of its records",
      lossy ? ". One of which no record is left cannot be named" : "",
      is_last ? "" : ". The latest commits may be missing, so a session may repeat its last calls");
}

}  // namespace perdure
