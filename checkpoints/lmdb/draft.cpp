#include "checkpoints/lmdb/draft.hpp"

#include <filesystem>
#include <utility>

#include <sys/stat.h>
#include <unistd.h>

#include "support/hash.hpp"

namespace perdure::lmdb {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t spare_room = std::size_t{16} << 20U;

// Without this, a `gc` by root would lock the store's owner out. Only root can give a file away.
void copy_access(const std::string& from, const std::string& to) {
  struct stat status{};
  if (stat(from.c_str(), &status) != 0) {
    return;
  }
  if (chown(to.c_str(), status.st_uid, status.st_gid) == 0 ||
      chown(to.c_str(), static_cast<uid_t>(-1), status.st_gid) == 0) {
    chmod(to.c_str(), status.st_mode & ACCESSPERMS);
  }
}

}  // namespace

Draft::Draft(std::string directory, std::size_t length)
    : directory_(std::move(directory)),
      path_(directory_ + '/' + draft_prefix + random_name(8)),
      room_for_(length) {
  try {
    file_ = open_file(path_, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC);
    require(mdb_env_set_mapsize(file_.environment.get(), (2 * length) + spare_room));
  } catch (const Failure& failure) {
    unlink(path_.c_str());
    throw explained(failure, directory_);
  }
  copy_access(data_file_in(directory_), path_);
}

Draft::~Draft() { unlink(path_.c_str()); }

void Draft::make_room(std::size_t length) {
  if (length > room_for_) {
    room_for_ = length;
    explaining(
        [&] { require(mdb_env_set_mapsize(file_.environment.get(), (2 * length) + spare_room)); });
  }
}

void Draft::write(const std::function<void(CheckedTransaction&)>& body) {
  explaining([&] {
    CheckedTransaction transaction(file_, 0, directory_, resident_);
    body(transaction);
    transaction.commit();
  });
}

void Draft::sync() {
  explaining([&] { require(mdb_env_sync(file_.environment.get(), 1)); });
}

Witness Draft::finish() {
  sync();
  Witness witness;
  explaining([&] {
    const MDB_envinfo last = information(file_);
    witness = {last.me_last_txnid, last.me_last_pgno, fs::file_size(path_), last.me_last_txnid};
  });
  file_ = {};
  return witness;
}

void Draft::install() {
  fs::rename(path_, data_file_in(directory_));
  sync_directory(directory_);
}

void Draft::explaining(const std::function<void()>& work) const {
  try {
    work();
  } catch (const Failure& failure) {
    throw explained(failure, directory_);
  }
}

}  // namespace perdure::lmdb
