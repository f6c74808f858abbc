#include "checkpoints/lmdb/api.hpp"

#include <cerrno>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/os/files.hpp"

namespace perdure::lmdb {
namespace {

constexpr std::size_t first_map_size = std::size_t{16} << 20U;
// A reader holds a slot only during a transaction, and each adds to the size of every store.
constexpr unsigned max_readers = 254;
constexpr off_t lock_file_size = off_t{16} << 10U;  // It takes LMDB this much for those slots.

// LMDB leaves holes in its lock file and writes it through a map, which on a full disk is SIGBUS.
void allocate_lock_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0 && status.st_blocks * S_BLKSIZE >= lock_file_size) {
    return;
  }
  const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file ||
      TEMP_FAILURE_RETRY(fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, lock_file_size)) != 0) {
    require(errno == EOPNOTSUPP ? MDB_SUCCESS : errno);
  }
}

std::string_view view_of(const MDB_val& value) {
  return {static_cast<const char*>(value.mv_data), value.mv_size};
}

}  // namespace

void require(int code) {
  if (code != MDB_SUCCESS) {
    throw Failure(code);
  }
}

Error explained(const Failure& failure, const std::string& directory) {
  const int code = failure.code;
  if (code == MDB_INVALID || code == MDB_VERSION_MISMATCH) {
    return damage(directory,
                  "it does not start as it should, unless it is of another major version of LMDB");
  }
  // LMDB's own codes are negative. Besides these limits, a sound file gives cause for none.
  if (code < 0 && code != MDB_READERS_FULL && code != MDB_TXN_FULL && code != MDB_PANIC) {
    return damage(directory, mdb_strerror(code));
  }
  std::string advice;
  // After a short write, LMDB reports a full disk as EIO.
  if (code == ENOSPC || code == EIO || code == EFBIG || code == EDQUOT) {
    advice = "; if its disk is full, free some space";
  }
  // A wrong number in the file can make LMDB ask the system for the impossible.
  if (code == EFBIG || code == ENOMEM || code == EINVAL || code == EFAULT) {
    advice += "; its data.mdb may be damaged";
  }
  return {Error::Kind::failed,
          fmt::format("the store in {} failed: {}{}", directory, mdb_strerror(code), advice)};
}

Error damage(const std::string& directory, std::string_view finding) {
  return {Error::Kind::damaged, fmt::format("{} is damaged: {}", data_file_in(directory), finding),
          ErrorCode::store_damaged};
}

std::string data_file_in(const std::string& directory) { return directory + "/data.mdb"; }

void require_data_file(const std::string& directory) {
  const std::string path = data_file_in(directory);
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) {
    throw system_failure("cannot read " + path);
  }
  if (status.st_size == 0) {
    throw Error(Error::Kind::damaged,
                fmt::format("{} is {}; use a backup, or remove the directory to start anew", path,
                            exists ? "empty" : "missing"));
  }
}

File open_file(const std::string& path, unsigned flags) {
  if ((flags & MDB_NOLOCK) == 0) {
    allocate_lock_file(path + "/lock.mdb");
  }
  MDB_env* created = nullptr;
  require(mdb_env_create(&created));
  File file{Environment(created, mdb_env_close)};
  require(mdb_env_set_maxreaders(created, max_readers));
  require(mdb_env_set_mapsize(created, first_map_size));  // LMDB raises it to fit the file.
  require(mdb_env_open(created, path.c_str(), flags | MDB_NOTLS, 0600));
  int descriptor = -1;
  require(mdb_env_get_fd(created, &descriptor));
  require(fcntl(descriptor, F_SETFD, FD_CLOEXEC) == 0 ? MDB_SUCCESS : errno);
  // A reader that was killed would keep freed pages from being reused.
  require(mdb_reader_check(created, nullptr));

  // Once, since two transactions at a time must not ask for the table.
  TransactionHandle transaction = begin(file, MDB_RDONLY);
  unsigned table_flags = 0;
  require(mdb_dbi_open(transaction.get(), nullptr, 0, &file.table));
  require(mdb_dbi_flags(transaction.get(), file.table, &table_flags));
  require(table_flags == 0 ? mdb_txn_commit(transaction.release()) : MDB_INCOMPATIBLE);
  return file;
}

TransactionHandle begin(const File& file, unsigned flags) {
  MDB_txn* begun = nullptr;
  require(mdb_txn_begin(file.environment.get(), nullptr, flags, &begun));
  return {begun, mdb_txn_abort};
}

Cursor open_cursor(MDB_txn* transaction, MDB_dbi table) {
  MDB_cursor* opened = nullptr;
  require(mdb_cursor_open(transaction, table, &opened));
  return {opened, mdb_cursor_close};
}

MDB_stat statistics(MDB_txn* transaction, MDB_dbi table) {
  MDB_stat found{};
  require(mdb_stat(transaction, table, &found));
  return found;
}

MDB_envinfo information(const File& file) {
  MDB_envinfo found{};
  require(mdb_env_info(file.environment.get(), &found));
  return found;
}

MDB_val value_of(std::string_view bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }

std::optional<Row> step(const Cursor& cursor, MDB_cursor_op how, std::string_view key) {
  MDB_val at = value_of(key);
  MDB_val value{};
  const int code = mdb_cursor_get(cursor.get(), &at, &value, how);
  if (code == MDB_NOTFOUND) {
    return std::nullopt;
  }
  require(code);
  return Row{view_of(at), view_of(value)};
}

std::string key_checksum(std::string_view key) {
  return number_bytes(checksum(key)).substr(sizeof(std::uint64_t) - key_checksum_size);
}

}  // namespace perdure::lmdb
