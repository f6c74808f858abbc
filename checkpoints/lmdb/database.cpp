#include "checkpoints/lmdb/database.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <sstream>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoints/lmdb/faults.hpp"

namespace perdure {
namespace {

using lmdb::CheckedTransaction;

// Pages that were read stay in the resident set until the file is mapped anew.
constexpr std::size_t most_resident_bytes = std::size_t{16} << 20U;

// Only a count of all keys shows that a damaged page hides some. Up to this size, that takes well
// under a millisecond, and so is done whenever a store is opened. Beyond it, verify() does it.
constexpr std::size_t most_pages_counted = 256;

// Of all the files that this process has mapped. Nothing if Linux does not say.
std::optional<std::size_t> resident_file_bytes() {
  const Descriptor file(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  std::istringstream fields(file && read(file.get(), text.data(), text.size() - 1) > 0 ? text.data()
                                                                                       : "");
  std::size_t pages = 0;
  if (fields >> pages >> pages >> pages) {  // It is the third.
    return pages * getpagesize();
  }
  return std::nullopt;
}

constexpr std::size_t rows_a_step = 16;
// Other syncs on the disk wait for that of a copy, so it is made in small parts.
constexpr std::size_t bytes_copied_a_commit = std::size_t{1} << 20U;
// Writes wait while this many keys are copied again, or while more are after so many rounds.
constexpr std::size_t few_keys = 256;
constexpr int most_rounds_of_copying = 8;

// No map can double so often. A damaged file can claim a size that none will ever have.
constexpr std::size_t most_tries = 64;

constexpr std::string_view if_on_purpose =
    "; if it is an older copy on purpose, remove the file `witness`";

constexpr std::string_view disagreement = "it does not agree with its last commit";

// The record under `transaction_key`.
struct Stamp {
  std::uint64_t id = 0;
  bool awaits_twin = false;
  bool has_deleted_bytes = false;
};

// Format 1 has only the id, and may have deleted anything.
Stamp stamp_of(const Transaction& transaction) {
  std::optional<std::string_view> bytes = get_if_sound(transaction, transaction_key);
  if (!bytes) {
    return {};
  }
  const std::uint64_t id = take_number(*bytes);
  return {id, bytes->starts_with('1'), !bytes->ends_with('0')};
}

void put_stamp(Transaction& transaction, const Stamp& stamp) {
  put_checked(transaction, std::string(transaction_key),
              fmt::format("{}{:d}{:d}", number_bytes(stamp.id), stamp.awaits_twin,
                          stamp.has_deleted_bytes));
}

// Appends the rows at the start of `rest`, and takes them out of that. Returns how many they were.
std::size_t copy_some(const Transaction& from, KeyRange& rest, CheckedTransaction& to) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; bytes < bytes_copied_a_commit;) {
    const std::vector<Row> rows = from.rows(rest, rows_a_step);
    if (rows.empty()) {
      break;
    }
    for (const Row& row : rows) {
      to.append(row);
      bytes += row.key.size() + row.value.size();
    }
    count += rows.size();
    rest.first = only(rows.back().key).end;
  }
  return count;
}

// It is written twice, so that neither of the commits that LMDB keeps is half a store.
lmdb::Witness finish_copy(lmdb::Draft& draft, std::size_t rows, bool has_deleted_bytes,
                          const std::string& directory) {
  for (int count = 0; count < 2; ++count) {
    draft.write([&](CheckedTransaction& copy) {
      if (count == 0 && copy.statistics().ms_entries != rows) {
        throw lmdb::damage(directory, "its records do not add up");
      }
      if (rows > 0) {
        put_stamp(copy, {copy.last_id() + 1, false, has_deleted_bytes});
      }
    });
  }
  return draft.finish();
}

}  // namespace

bool Database::exists(const std::string& directory) {
  for (const std::string& path :
       {lmdb::WitnessFile::path_in(directory), lmdb::data_file_in(directory)}) {
    if (struct stat status{}; stat(path.c_str(), &status) == 0) {
      return true;
    }
    if (errno != ENOENT) {
      throw bad_input(system_failure("cannot open a store in " + directory).what());
    }
  }
  return false;
}

void Database::create(const std::string& directory) {
  const Descriptor lock = open_to_read(directory);
  if (TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) {
    throw system_failure("cannot lock " + directory);
  }
  if (exists(directory)) {
    return;
  }
  lmdb::Draft draft(directory, 0);
  draft.finish();
  draft.install();
}

Database::Database(std::string directory, bool writable)
    : directory_(std::move(directory)), writable_(writable), witness_file_(directory_, writable) {}

// A write to a damaged page can overrun LMDB's copy of it, which shows only when that is freed.
Database::~Database() {
  const FaultScope scope;
  file_ = {};
}

void Database::read(const std::function<void(const Transaction&)>& body) {
  transact(MDB_RDONLY, body);
}

void Database::write(const std::function<void(Transaction&)>& body) {
  const std::scoped_lock writing(writing_);
  transact(0, [&](CheckedTransaction& transaction) {
    body(transaction);
    if (transaction.has_written()) {
      commit(transaction, Role::whole);
    }
  });
}

void Database::write_twice(const std::function<void(Transaction&)>& body) {
  const std::scoped_lock writing(writing_);
  transact(0, [&](CheckedTransaction& transaction) {
    body(transaction);
    commit(transaction, Role::first);
  });
  transact(0, [&](CheckedTransaction& transaction) { commit(transaction, Role::twin); });
  // A power failure can undo the twin, and then the witness has to vouch for the first.
  witness_file_.hasten();
}

// Any commit's sync makes those before it durable. Linux reports a failed write once to each
// descriptor, so this leaves `measure_` to the writer. A read-only file system has nothing to sync.
void Database::await_durable() {
  read([&](const Transaction& transaction) {
    if (const Stamp stamp = stamp_of(transaction); stamp.awaits_twin && stamp.id != synced_) {
      const Descriptor file = open_to_read(lmdb::data_file_in(directory_));
      if (fdatasync(file.get()) != 0 && errno != EROFS && errno != EINVAL) {
        throw lmdb::Failure(errno);
      }
      synced_ = stamp.id;
    }
  });
}

bool Database::has_deleted_bytes() { return query(stamp_of).has_deleted_bytes; }

// In steps, between which the pages that it has read can be let go.
void Database::verify(const std::function<void(Row)>& visit) {
  transact(MDB_RDONLY, [](const CheckedTransaction& transaction) { transaction.check_count(); });
  KeyRange rest{std::string(1, '\0'), "\xFF"};
  for (bool has_more = true; has_more;) {
    has_more = query([&](const Transaction& transaction) {
      const std::vector<Row> rows = transaction.rows(rest, rows_a_step);
      for (const Row& row : rows) {
        if (!transaction.get(row.key)) {
          throw lmdb::damage(directory_, "a record cannot be found by its key");
        }
        visit(row);
        rest.first = only(row.key).end;
      }
      return !rows.empty();
    });
  }
}

void Database::copy_to(const std::string& directory) {
  std::optional<lmdb::Draft> draft;
  std::size_t rows = 0;
  transact(MDB_RDONLY, [&](const CheckedTransaction& source) {
    draft.emplace(directory, length());
    rows = source.statistics().ms_entries;
    KeyRange rest{std::string(1, '\0'), "\xFF"};
    for (std::size_t more = 1; more > 0;) {
      draft->write([&](CheckedTransaction& copy) { more = copy_some(source, rest, copy); });
    }
  });
  const lmdb::Witness witness = finish_copy(*draft, rows, false, directory_);
  draft->install();
  lmdb::WitnessFile(directory, true).write(witness);
}

void Database::compact(const std::function<void()>& on_closed) {
  Descriptor replaced;  // Freeing a large file takes a while, which nobody should wait for.
  std::unique_lock writing(writing_, std::defer_lock);
  const auto close = [&](const std::optional<lmdb::Witness>& witness) {
    if (!writing.owns_lock()) {
      writing.lock();
    }
    written_keys_.reset();
    const std::scoped_lock alone(map_);
    file_ = {};
    replaced = std::move(measure_);
    synced_ = 0;
    if (witness) {
      witness_file_.write(*witness);
    }
    on_closed();
  };
  lmdb::Witness witness;
  try {
    lmdb::Draft draft(directory_, 0);
    bool has_deleted = copy_beside_writes(draft);
    writing.lock();
    has_deleted = copy_again(draft, *written_keys_) || has_deleted;
    std::size_t rows = 0;
    transact(MDB_RDONLY,
             [&](const CheckedTransaction& source) { rows = source.statistics().ms_entries; });
    witness = finish_copy(draft, rows, has_deleted, directory_);
    witness_file_.clear();
    draft.install();
  } catch (...) {
    close({});  // The new file may be in place all the same.
    throw;
  }
  close(witness);
}

// The copy then has every row but those in `written_keys_`. Returns whether it has deleted bytes.
bool Database::copy_beside_writes(lmdb::Draft& draft) {
  const auto take_written_keys = [this] {
    const std::scoped_lock writing(writing_);
    return std::exchange(written_keys_, std::set<std::string>()).value_or(std::set<std::string>());
  };
  take_written_keys();
  KeyRange rest{std::string(1, '\0'), "\xFF"};
  for (std::size_t more = 1; more > 0; draft.sync()) {
    copy_step(draft, [&](const CheckedTransaction& source, CheckedTransaction& copy) {
      more = copy_some(source, rest, copy);
    });
  }
  bool has_deleted = false;
  for (int round = 0; round < most_rounds_of_copying; ++round) {
    const std::set<std::string> keys = take_written_keys();
    has_deleted = copy_again(draft, keys) || has_deleted;
    draft.sync();
    if (keys.size() <= few_keys) {
      break;
    }
  }
  return has_deleted;
}

// Returns whether that has left deleted bytes in the copy.
bool Database::copy_again(lmdb::Draft& draft, const std::set<std::string>& keys) {
  bool has_deleted = false;
  for (auto key = keys.begin(); key != keys.end();) {
    copy_step(draft, [&](const CheckedTransaction& source, CheckedTransaction& copy) {
      for (std::size_t count = 0; key != keys.end() && count < few_keys; ++key, ++count) {
        if (const std::optional<std::string_view> value = source.get(*key)) {
          copy.put(*key, *value);
        } else {
          copy.erase(*key);
        }
      }
      has_deleted = has_deleted || copy.has_deleted();
    });
  }
  return has_deleted;
}

// Each step is a read of its own, since the map cannot grow while one is open.
void Database::copy_step(lmdb::Draft& draft, const CopyStep& step) {
  transact(MDB_RDONLY, [&](const CheckedTransaction& source) {
    draft.make_room(length());
    draft.write([&](CheckedTransaction& copy) { step(source, copy); });
  });
}

// Runs `work` while the file is mapped, and again each time that the map has to grow.
void Database::with_map(const std::function<void()>& work) {
  const FaultScope scope;
  for (std::size_t outgrown = 0, tries = 1;; ++tries) {
    std::size_t size = 0;
    try {
      if (outgrown > 0) {
        const std::scoped_lock alone(map_);
        remap(2 * outgrown);
      } else if (resident_ > most_resident_bytes) {
        // This can be left for a later transaction, so it waits for none.
        if (const std::unique_lock alone(map_, std::try_to_lock); alone) {
          shed_pages();
        }
      }
      std::shared_lock held(map_);
      while (!file_.environment) {
        held.unlock();
        open();
        held.lock();
      }
      size = map_size_;
      work();
      return;
    } catch (const lmdb::Failure& failure) {
      // MAP_RESIZED: another process has written past the end of our map.
      if ((failure.code != MDB_MAP_FULL && failure.code != MDB_MAP_RESIZED) ||
          tries == most_tries) {
        throw explained(failure, directory_);
      }
      outgrown = size;
    }
  }
}

void Database::open() {
  const std::scoped_lock alone(map_);
  if (file_.environment) {
    return;
  }
  lmdb::require_data_file(directory_);
  measure_ = open_to_read(lmdb::data_file_in(directory_));
  lmdb::File opened = lmdb::open_file(directory_, writable_ ? 0 : MDB_RDONLY);
  {
    const CheckedTransaction transaction(opened, MDB_RDONLY, directory_, resident_);
    const MDB_stat tree = transaction.statistics();
    // LMDB need not write its last pages, if they are free. Half a page in use is another matter.
    const std::size_t used = (information(opened).me_last_pgno + 1) * tree.ms_psize;
    if (const std::size_t size = length(); size < used && size % tree.ms_psize != 0) {
      throw lmdb::damage(directory_, "it is cut short");
    }
    if (tree.ms_leaf_pages <= most_pages_counted) {
      transaction.check_count();
    }
  }
  map_size_ = information(opened).me_mapsize;
  file_ = std::move(opened);
}

// The count is a high estimate, and pages that are let go have to be faulted in again. So this asks
// how much there really is. No transaction may be open.
void Database::shed_pages() {
  const std::size_t now = resident_file_bytes().value_or(SIZE_MAX);
  resident_ = now - std::min(now, resident_when_mapped_);
  if (resident_ > most_resident_bytes / 2) {
    remap(0);
  }
}

// To at least that size. No transaction may be open.
void Database::remap(std::size_t size) {
  resident_ = 0;
  if (!file_.environment) {
    return;  // The next transaction maps it.
  }
  map_size_ = std::max(size, map_size_);
  if (const int code = mdb_env_set_mapsize(file_.environment.get(), map_size_);
      code != MDB_SUCCESS) {
    file_ = {};  // It has no map now.
    throw lmdb::Failure(code);
  }
  resident_when_mapped_ = resident_file_bytes().value_or(0);
}

void Database::transact(unsigned flags, const Body& body) {
  with_map([&] {
    // Read first, so that it is of no commit after the length was measured, or the start.
    const lmdb::Witness witness = witness_file_.read();
    if (length() < witness.length) {
      throw lmdb::damage(directory_, fmt::format("it is cut short{}", if_on_purpose));
    }
    CheckedTransaction transaction(file_, flags, directory_, resident_);
    check_version(transaction, witness);
    if (flags != MDB_RDONLY) {
      prepare_to_write(transaction.last_id());
      if (written_keys_) {
        transaction.note_keys_in(*written_keys_);
      }
    }
    body(transaction);
  });
}

void Database::check_version(const CheckedTransaction& transaction,
                             const lmdb::Witness& witness) const {
  const std::size_t id = transaction.last_id();
  if (id < witness.durable) {
    throw lmdb::damage(directory_, fmt::format("it ends at commit {} of {}{}", id, witness.durable,
                                               if_on_purpose));
  }
  // Format 1 numbered a copy's transactions anew, so its row may be ahead. An empty store has no
  // such row, and neither need one of another format.
  const bool is_current =
      number_at(transaction, transaction_key) >= id || transaction.statistics().ms_entries == 0 ||
      get_if_sound(transaction, format_key).value_or(format_version) != format_version;
  if (!is_current) {
    throw lmdb::damage(directory_, disagreement);
  }
}

// It reads the witness anew, since another writer may have been first to put it right.
void Database::prepare_to_write(std::size_t id) const {
  const lmdb::Witness witness = witness_file_.read();
  if (witness.transaction == 0) {
    // Whoever renamed the file into place may have died before that was durable.
    sync_directory(directory_);
  } else if (id < witness.transaction) {
    // A power failure has undone a twin. Its id is about to be that of another commit.
    witness_file_.clear();
    witness_file_.write({id, information(file_).me_last_pgno, witness.length, id});
  } else if (id == witness.transaction && information(file_).me_last_pgno != witness.last_page) {
    throw lmdb::damage(directory_, disagreement);
  }
}

void Database::commit(CheckedTransaction& transaction, Role role) {
  std::size_t id = transaction.last_id() + 1;
  const std::size_t page_size = transaction.statistics().ms_psize;
  if (get_checked(transaction, format_key).value_or(previous_format) == previous_format) {
    put_checked(transaction, std::string(format_key), format_version);
    transaction.erase_range(under("t/"));  // The order of `list`, which the catalog has now.
  }
  put_stamp(transaction, {id, role == Role::first,
                          transaction.has_deleted() || stamp_of(transaction).has_deleted_bytes});
  lmdb::require(
      mdb_env_set_flags(file_.environment.get(), MDB_NOMETASYNC, role == Role::whole ? 0 : 1));
  try {
    transaction.commit();
  } catch (const lmdb::Failure& failure) {
    // Without room for the twin, the first commit stands alone. Linux reports a failed write to
    // each descriptor, so this sync does not pass over one that LMDB has met.
    if (role != Role::twin || failure.code < 0 || fdatasync(measure_.get()) != 0) {
      throw;
    }
    role = Role::whole;
    --id;
  }
  // If another process has committed since, that one writes the witness.
  if (const MDB_envinfo now = information(file_); now.me_last_txnid == id && role != Role::first) {
    witness_file_.write({id, now.me_last_pgno,
                         std::min(length(), (now.me_last_pgno + 1) * page_size),
                         role == Role::twin ? id - 1 : id});
  }
}

// Not fstat, after which Linux records the time of the next write to the nanosecond, at a cost.
std::size_t Database::length() const {
  return std::max<off_t>(lseek(measure_.get(), 0, SEEK_END), 0);
}

}  // namespace perdure
