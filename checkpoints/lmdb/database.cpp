#include "checkpoints/lmdb/database.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include <fmt/core.h>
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

constexpr std::size_t rows_a_step = 16;

// No map can double so often. A damaged file can claim a size that none will ever have.
constexpr std::size_t most_tries = 64;

constexpr std::string_view if_on_purpose =
    "; if it is an older copy on purpose, remove the file `witness`";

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
  const std::string draft = directory + "/.perdure-new";
  std::filesystem::remove(draft);
  try {
    lmdb::require(
        mdb_env_sync(lmdb::open_file(draft, MDB_NOSUBDIR | MDB_NOLOCK).environment.get(), 1));
  } catch (const lmdb::Failure& failure) {
    throw explained(failure, directory);
  }
  std::filesystem::rename(draft, lmdb::data_file_in(directory));
  sync_directory(directory);
}

Database::Database(std::string directory, bool writable)
    : directory_(std::move(directory)), writable_(writable), witness_file_(directory_, writable) {}

void Database::read(const std::function<void(const Transaction&)>& body) {
  transact(MDB_RDONLY, body);
}

void Database::write(const std::function<void(Transaction&)>& body) {
  const std::scoped_lock writing(writing_);
  transact(0, [&](CheckedTransaction& transaction) {
    body(transaction);
    if (transaction.has_written()) {
      commit(transaction);
    }
  });
}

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
  with_map([&] {
    replace_file(lmdb::data_file_in(directory), 0600, [&](int copy) {
      const int code = mdb_env_copyfd2(file_.environment.get(), copy, MDB_CP_COMPACT);
      if (code > 0) {
        throw explained(lmdb::Failure(code), directory);  // An errno, from writing the copy.
      }
      lmdb::require(code);
    });
  });
}

void Database::compact(const std::function<void()>& on_closed) {
  const std::scoped_lock writing(writing_);
  const auto close = [&] {
    const std::scoped_lock alone(map_);
    file_ = {};
    on_closed();
  };
  try {
    witness_file_.clear();
    copy_to(directory_);
  } catch (...) {
    close();  // The new file may be in place all the same.
    throw;
  }
  close();
  transact(0, [&](CheckedTransaction& transaction) { commit(transaction); });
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
          remap(0);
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
}

void Database::transact(unsigned flags, const Body& body) {
  with_map([&] {
    // Read first, so that it is of no commit after the length was measured, or the start.
    const lmdb::Witness witness = witness_file_.read();
    if (length() < witness.length) {
      throw lmdb::damage(directory_, fmt::format("it is cut short{}", if_on_purpose));
    }
    CheckedTransaction transaction(file_, flags, directory_, resident_);
    check_version(transaction, witness, flags != MDB_RDONLY);
    body(transaction);
  });
}

void Database::check_version(const CheckedTransaction& transaction, const lmdb::Witness& witness,
                             bool is_writing) const {
  const std::size_t id = transaction.last_id();
  if (id < witness.transaction) {
    throw lmdb::damage(directory_, fmt::format("it ends at commit {} of {}{}", id,
                                               witness.transaction, if_on_purpose));
  }
  // A compacted copy numbers its transactions anew, so its row may be ahead. An empty store has no
  // such row, and neither need one of another format.
  const bool is_current =
      number_at(transaction, transaction_key) >= id || transaction.statistics().ms_entries == 0 ||
      get_if_sound(transaction, format_key).value_or(format_version) != format_version;
  if (!is_current || (is_writing && id > 0 && id == witness.transaction &&
                      information(file_).me_last_pgno != witness.last_page)) {
    throw lmdb::damage(directory_, "it does not agree with its last commit");
  }
}

void Database::commit(CheckedTransaction& transaction) {
  const std::size_t id = transaction.last_id() + 1;
  const std::size_t page_size = transaction.statistics().ms_psize;
  if (get_checked(transaction, format_key).value_or(previous_format) == previous_format) {
    put_checked(transaction, std::string(format_key), format_version);
    transaction.erase_range(under("t/"));  // The order of `list`, which the catalog has now.
  }
  put_checked(transaction, std::string(transaction_key), number_bytes(id));
  transaction.commit();
  // If another process has committed since, that one writes the witness.
  if (const MDB_envinfo now = information(file_); now.me_last_txnid == id) {
    witness_file_.write(
        {id, now.me_last_pgno, std::min(length(), (now.me_last_pgno + 1) * page_size)});
  }
}

// Not fstat, after which Linux records the time of the next write to the nanosecond, at a cost.
std::size_t Database::length() const {
  return std::max<off_t>(lseek(measure_.get(), 0, SEEK_END), 0);
}

}  // namespace perdure
