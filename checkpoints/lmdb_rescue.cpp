#include "checkpoints/lmdb_rescue.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include <fmt/core.h>

#include "checkpoints/lmdb_lists.hpp"
#include "checkpoints/lmdb_notes.hpp"
#include "checkpoints/lmdb_records.hpp"
#include "checkpoints/lmdb_scope.hpp"
#include "checkpoints/lmdb_sharing.hpp"
#include "checkpoints/lmdb_survey.hpp"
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
  explicit Losses(std::vector<lmdb::Gap> gaps) : gaps_(std::move(gaps)) {}

  [[nodiscard]] bool any() const { return !gaps_.empty(); }

  // Of a key that starts with `prefix`.
  [[nodiscard]] bool under(const std::string& prefix) const {
    return std::ranges::any_of(gaps_, [&](const lmdb::Gap& gap) {
      return (gap.low <= prefix || gap.low.starts_with(prefix)) &&
             std::max(gap.low, prefix) < gap.high;
    });
  }

  [[nodiscard]] bool of(const Transaction& transaction, const std::string& key) const {
    return std::ranges::any_of(
               gaps_, [&](const lmdb::Gap& gap) { return gap.low <= key && key < gap.high; }) &&
           !transaction.get(key);
  }

 private:
  std::vector<lmdb::Gap> gaps_;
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
  std::vector<lmdb::Gap> gaps;
  lmdb::Survey found = lmdb::survey(version, [&](const lmdb::Node& row) {
    const std::string key(row.key);
    const std::string stored = version.file->value(row);
    std::string value = stored.substr(std::min(lmdb::key_mark_size, stored.size()));
    if (stored.size() < row.size || (is_bookkeeping(key) && !is_sound({key, value}))) {
      gaps.push_back({key, key + '\0'});
      return;
    }
    bytes += key.size() + value.size();
    rows.emplace_back(key, std::move(value));
    if (bytes > bytes_per_commit) {
      commit();
    }
  });
  commit();
  gaps.insert(gaps.end(), found.gaps.begin(), found.gaps.end());
  return Losses(std::move(gaps));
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

// A missing event, snapshot or blob is noticed by whoever needs it. These would not be.
void mend_session(Transaction& transaction, const std::string& id, const Losses& lost) {
  if (lost.of(transaction, head_key(id))) {
    transaction.put(head_key(id), lost_record);
  }
  // A session that is known to have no count of letters has never had one.
  const std::string posted = key_of(id, "n");
  if (lost.of(transaction, posted) || (transaction.get(posted) && lost.under(key_of(id, "i/")))) {
    transaction.put(posted, lost_record);
  }
  if (lost.under(key_of(id, "x/"))) {
    erase_all(transaction, key_of(id, "x/"));
  }
  const std::string head = head_key(id);
  const Transaction::Row row{head, transaction.get(head).value_or("")};
  if (is_sound(row) && lost.of(transaction, "q/" + id)) {
    queue_session(transaction, id, number_after("", checked(row)));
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

// Returns whether rows may have been lost.
bool fill(const std::string& directory, const lmdb::Version& version) {
  Database::create(directory);
  Database copy(directory, true);
  const Losses lost = copy_rows(version, copy);
  copy.write([&](Transaction& transaction) {
    if (!transaction.seek("\x01", "")) {
      throw Error(Error::Kind::damaged, "no record of the store can be read; use a backup");
    }
    mark_format(transaction);
    const std::set<std::string> ids = sessions_named(transaction);
    for (const std::string& id : ids) {
      mend_session(transaction, id, lost);
    }
    mend_list(transaction, ids);
    mend_sharing(transaction, ids);
    mend_scopes(transaction, lost);
  });
  return lost.any();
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
  const std::optional<lmdb::Witness> witness = lmdb::WitnessFile(source, false).read();
  const lmdb::Version version = lmdb::latest_version(file, witness);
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
