#include "checkpoints/lmdb/database.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <mutex>

#include <fcntl.h>
#include <fmt/core.h>
#include <lmdb.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "checkpoints/lmdb/survey.hpp"
#include "support/error.hpp"

namespace perdure {
namespace {

constexpr std::size_t first_map_size = std::size_t{16} << 20U;
// A reader holds a slot only during a transaction, and each adds to the size of every store.
constexpr unsigned max_readers = 254;
constexpr off_t lock_file_size = (off_t{max_readers} + 2) * 64;  // LMDB's header is two slots long.
// Transactions in quick succession share their checks. One that follows a wait makes its own.
constexpr std::chrono::milliseconds guard_life(10);
// Pages that were read stay in the resident set until the file is mapped anew.
constexpr std::size_t most_touched_bytes = std::size_t{16} << 20U;

using Environment = std::unique_ptr<MDB_env, void (*)(MDB_env*)>;
using Live = std::unique_ptr<MDB_txn, void (*)(MDB_txn*)>;

// Stays inside this file: Database retries, or turns it into an Error.
struct Failure : std::exception {
  explicit Failure(int lmdb_code) : code(lmdb_code) {}
  int code;
};

void require(int code) {
  if (code != MDB_SUCCESS) {
    throw Failure(code);
  }
}

bool found(int code) {
  require(code == MDB_NOTFOUND ? MDB_SUCCESS : code);
  return code == MDB_SUCCESS;
}

Error explained(const Failure& failure, const std::string& directory) {
  const int code = failure.code;
  const bool damaged = code == MDB_CORRUPTED || code == MDB_INVALID || code == MDB_PAGE_NOTFOUND;
  // After a short write, LMDB reports a full disk as EIO.
  const bool full = code == ENOSPC || code == EIO || code == EFBIG || code == EDQUOT;
  return {damaged ? Error::Kind::damaged : Error::Kind::failed,
          fmt::format("the store in {} failed: {}{}", directory, mdb_strerror(code),
                      full ? "; if its disk is full, free some space" : "")};
}

MDB_val value_of(std::string_view bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }

std::string_view view_of(const MDB_val& value) {
  return {static_cast<const char*>(value.mv_data), value.mv_size};
}

// With a page that is read, Linux maps its neighbours. That adds up for values on pages of their
// own.
std::size_t resident_cost(std::string_view value) {
  constexpr std::size_t neighbours = std::size_t{1} << 20U;
  return value.size() + (value.size() > 1024 ? neighbours : 0);
}

Environment open_environment(const std::string& path, unsigned flags) {
  MDB_env* created = nullptr;
  require(mdb_env_create(&created));
  Environment environment(created, mdb_env_close);
  require(mdb_env_set_maxreaders(created, max_readers));
  require(mdb_env_set_mapsize(created, first_map_size));  // LMDB raises it to fit the file.
  require(mdb_env_open(created, path.c_str(), flags, 0600));
  int data_file = -1;
  require(mdb_env_get_fd(created, &data_file));
  require(fcntl(data_file, F_SETFD, FD_CLOEXEC) == 0 ? MDB_SUCCESS : errno);
  return environment;
}

// Once, since two transactions at a time must not ask for it.
MDB_dbi open_main_database(MDB_env* environment) {
  MDB_txn* begun = nullptr;
  require(mdb_txn_begin(environment, nullptr, MDB_RDONLY, &begun));
  Live live(begun, mdb_txn_abort);
  MDB_dbi database = 0;
  require(mdb_dbi_open(begun, nullptr, 0, &database));
  require(mdb_txn_commit(live.release()));
  return database;
}

// LMDB leaves holes in its lock file and writes it through a map, which on a full disk is SIGBUS.
void allocate_lock_file(const std::string& directory) {
  const std::string path = directory + "/lock.mdb";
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

}  // namespace

std::string data_file_in(const std::string& directory) { return directory + "/data.mdb"; }

Transaction::Transaction(MDB_txn* transaction, unsigned database, lmdb::Guard& guard,
                         std::size_t& touched)
    : transaction_(transaction), database_(database), guard_(&guard), touched_(&touched) {}

std::optional<std::string_view> Transaction::get(std::string_view key) const {
  const std::optional<std::string_view> value = peek(key);
  *touched_ += resident_cost(value.value_or(""));
  return value;
}

std::optional<Transaction::Row> Transaction::seek(std::string_view key,
                                                  std::string_view prefix) const {
  const std::optional<Row> row = peek_from(key, prefix);
  *touched_ += row ? resident_cost(row->value) : 0;
  return row;
}

void Transaction::scan(std::string_view prefix, const std::function<void(Row)>& visit) const {
  for (std::string key(prefix); const std::optional<Row> row = peek_from(key, prefix);) {
    visit(*row);
    key.assign(row->key).push_back('\0');
  }
}

std::optional<std::string_view> Transaction::peek(std::string_view key) const {
  guard_->check_key(key);
  MDB_val wanted = value_of(key);
  MDB_val value{};
  const bool present = found(mdb_get(transaction_, database_, &wanted, &value));
  return present ? std::optional(view_of(value).substr(lmdb::key_mark_size)) : std::nullopt;
}

std::optional<Transaction::Row> Transaction::peek_from(std::string_view key,
                                                       std::string_view prefix) const {
  guard_->check_key(key);
  MDB_cursor* cursor = nullptr;
  require(mdb_cursor_open(transaction_, database_, &cursor));
  MDB_val at = value_of(key);
  MDB_val value;
  const int code = mdb_cursor_get(cursor, &at, &value, MDB_SET_RANGE);
  mdb_cursor_close(cursor);
  if (!found(code) || !view_of(at).starts_with(prefix)) {
    return std::nullopt;
  }
  return Row{view_of(at), view_of(value).substr(lmdb::key_mark_size)};
}

void Transaction::put(std::string_view key, std::string_view value) {
  // A smaller value could keep all the pages of the old one, which the guard would take for damage.
  const std::size_t old_size = peek(key).value_or("").size();
  if (old_size > std::max(value.size(), guard_->version().file->page_size() / 2)) {
    erase(key);
  }
  MDB_val at = value_of(key);
  MDB_val room{lmdb::key_mark_size + value.size(), nullptr};
  *touched_ += resident_cost(value);
  require(mdb_put(transaction_, database_, &at, &room, MDB_RESERVE));
  std::ranges::copy(value,
                    std::ranges::copy(lmdb::key_mark(key), static_cast<char*>(room.mv_data)).out);
}

void Transaction::erase(std::string_view key) {
  if (!peek(key)) {
    return;
  }
  guard_->check_erasure(key);
  const std::string copy(key);  // `key` may point into the page that is about to change.
  MDB_val at = value_of(copy);
  require(mdb_del(transaction_, database_, &at, nullptr));
}

bool Database::exists(const std::string& directory) {
  for (const std::string& path : {lmdb::WitnessFile::path_in(directory), data_file_in(directory)}) {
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
    require(mdb_env_sync(open_environment(draft, MDB_NOSUBDIR | MDB_NOLOCK).get(), 1));
  } catch (const Failure& failure) {
    throw explained(failure, directory);
  }
  std::filesystem::rename(draft, data_file_in(directory));
  sync_directory(directory);
}

Database::Database(std::string directory, bool writable)
    : directory_(std::move(directory)),
      writable_(writable),
      witness_file_(directory_, writable),
      environment_(nullptr, mdb_env_close) {}

void Database::read(const std::function<void(const Transaction&)>& body) {
  transact(own_view_, MDB_RDONLY, body);
}

void Database::write(const std::function<void(Transaction&)>& body) {
  if (!writer_.is_current()) {
    writer_.wait();
  }
  View& view = writer_.is_current() ? writers_view_ : own_view_;
  const std::scoped_lock writing(witness_file_);
  transact(view, 0, [&](Transaction& transaction) {
    view.guard->check_free_pages();
    body(transaction);
  });
  // The commit stands whatever happens here, and the next transaction meets any damage.
  const std::size_t before = view.guard->version().meta.commit;
  view.guard.reset();
  view.file->measure();
  if (std::optional<lmdb::Version> version = witness_file_.write_after(*view.file, before)) {
    guard(view, std::move(*version));
  }
}

void Database::verify() {
  read([&](const Transaction&) {
    const lmdb::Version& version = own_view_.guard->version();
    lmdb::require_sound(version, lmdb::survey(version, [](const lmdb::Node&) {}));
  });
}

void Database::copy_to(const std::string& directory) {
  writer_.wait();
  verify();
  replace_file(data_file_in(directory), 0600, [&](int file) {
    int code = 0;
    while ((code = mdb_env_copyfd2(environment_.get(), file, MDB_CP_COMPACT)) == MDB_MAP_RESIZED) {
      remap(2);
    }
    if (code != MDB_SUCCESS) {
      throw explained(Failure(code), directory);
    }
  });
}

void Database::compact() {
  writer_.wait();
  verify();  // While there is still a witness to hold it against.
  witness_file_.clear();
  copy_to(directory_);
  environment_.reset();
  writers_view_ = {};
  write([](Transaction&) {});
}

std::shared_lock<std::shared_mutex> Database::hold_map(View& view) {
  std::shared_lock held(map_);
  while (!environment_ || !view.file) {
    held.unlock();
    open(view);
    held.lock();
  }
  measure(view);
  return held;
}

// It can be left for a later transaction, so it does not wait for the other thread's.
void Database::shed_pages(View& view) {
  if (view.touched > most_touched_bytes) {
    if (const std::unique_lock alone(map_, std::try_to_lock); alone) {
      view.touched = 0;
      measure(view);
      remap(1);
    }
  }
}

void Database::open(View& view) {
  view = {.file = std::make_unique<lmdb::DataFile>(data_file_in(directory_))};
  const std::scoped_lock alone(map_);
  if (environment_) {
    return;
  }
  measure(view);
  if (!view.file->meta(0) || !view.file->meta(1)) {
    throw view.file->damage("a meta page is malformed");
  }
  allocate_lock_file(directory_);
  Environment opened = open_environment(directory_, MDB_NOTLS | (writable_ ? 0 : MDB_RDONLY));
  // A reader that was killed would keep freed pages from being reused.
  require(mdb_reader_check(opened.get(), nullptr));
  database_ = open_main_database(opened.get());
  environment_ = std::move(opened);
}

void Database::transact(View& view, unsigned flags, const std::function<void(Transaction&)>& body) {
  for (std::optional<std::size_t> doubted;;) {
    try {
      shed_pages(view);
      const std::shared_lock held = hold_map(view);
      MDB_txn* begun = nullptr;
      require(mdb_txn_begin(environment_.get(), nullptr, flags, &begun));
      Live live(begun, mdb_txn_abort);
      const std::size_t commit = mdb_txn_id(begun) - (flags == MDB_RDONLY ? 0 : 1);
      try {
        renew_guard(view, commit, flags != MDB_RDONLY);
      } catch (const Error&) {
        if (std::exchange(doubted, commit) == commit) {
          throw;
        }
        continue;  // It may only be that a writer has overtaken us.
      }
      Transaction transaction(begun, database_, *view.guard, view.touched);
      body(transaction);
      require(mdb_txn_commit(live.release()));
      return;
    } catch (const Failure& failure) {
      // MAP_RESIZED: another process has written past the end of our map.
      if (failure.code != MDB_MAP_FULL && failure.code != MDB_MAP_RESIZED) {
        throw explained(failure, directory_);
      }
      const std::scoped_lock alone(map_);
      remap(2);
    }
  }
}

// LMDB reads both meta pages through its map before any guard can go ahead.
void Database::measure(View& view) {
  if (!view.file->measure()) {
    view.guard.reset();
  }
  if (view.file->page_count() < 2) {
    throw view.file->damage("it is cut short");
  }
}

// A reader may have come just before the witness, for lack of which a writer checks every page.
void Database::renew_guard(View& view, std::size_t commit, bool writing) {
  if (!view.guard || view.guard->version().meta.commit != commit ||
      (writing && !view.guard->version().has_witness) ||
      Clock::now() - view.guarded_at > guard_life) {
    measure(view);
    guard(view, lmdb::version_at(*view.file, commit, witness_file_.read()));
  }
}

void Database::guard(View& view, lmdb::Version version) {
  view.guard = std::make_unique<lmdb::Guard>(std::move(version));
  view.guarded_at = Clock::now();
}

// The other thread must have no transaction.
void Database::remap(std::size_t factor) {
  if (!environment_) {
    return;  // The next transaction maps it.
  }
  MDB_envinfo info;
  mdb_env_info(environment_.get(), &info);
  if (const int code = mdb_env_set_mapsize(environment_.get(), factor * info.me_mapsize)) {
    environment_.reset();  // It has no map now.
    throw explained(Failure(code), directory_);
  }
}

}  // namespace perdure
