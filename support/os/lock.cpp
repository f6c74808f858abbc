#include "support/os/lock.hpp"

#include <cerrno>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/hash.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

// Each name is one byte, far past the end of the file. Offsets are signed, hence the shift.
struct flock byte_for(std::string_view name) {
  return {.l_type = F_WRLCK,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(checksum(name) >> 2U),
          .l_len = 1};
}

// All processes that share the locks must agree on this.
constexpr std::uint64_t shards = 32;

std::string shard_folder(const std::string& file) { return file + ".d"; }

std::string shard_file(const std::string& file, std::uint64_t number) {
  return shard_folder(file) + '/' + std::to_string(number % shards);
}

// All at once, so that they have one owner, and a later lock needs no room on the disk. A failure
// shows when the lock is taken.
void make_shards(const std::string& file) {
  mkdir(shard_folder(file).c_str(), 0700);
  for (std::uint64_t number = 0; number < shards; ++number) {
    const Descriptor made(
        open(shard_file(file, number).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  }
}

}  // namespace

Descriptor try_exclusive_lock(const std::string& file, std::string_view name) {
  Descriptor held(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct flock byte = byte_for(name);
  if (held && fcntl(held.get(), F_OFD_SETLK, &byte) == 0) {
    return held;
  }
  if (held && (errno == EAGAIN || errno == EACCES)) {
    return {};
  }
  throw_system_failure("cannot lock " + file);
}

void unlock(const Descriptor& held) {
  struct flock all{.l_type = F_UNLCK, .l_whence = SEEK_SET};
  fcntl(held.get(), F_OFD_SETLK, &all);
}

Descriptor shared_lock(const std::string& file, std::string_view name) {
  Descriptor held(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct flock byte = byte_for(name);
  byte.l_type = F_RDLCK;
  if (!held || TEMP_FAILURE_RETRY(fcntl(held.get(), F_OFD_SETLKW, &byte)) != 0) {
    throw_system_failure("cannot lock " + file);
  }
  return held;
}

bool make_exclusive(const Descriptor& shared, std::string_view name) {
  struct flock byte = byte_for(name);
  return fcntl(shared.get(), F_OFD_SETLK, &byte) == 0;
}

bool is_locked(const std::string& file, std::string_view name) {
  const Descriptor probe(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!probe) {
    throw_if_shortage("cannot read " + file);
  }
  struct flock byte = byte_for(name);
  return probe && fcntl(probe.get(), F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

// Older versions hold these locks in `file` itself, and their commands can outlive them.
Descriptor try_sharded_lock(const std::string& file, std::string_view name) {
  if (is_locked(file, name)) {
    return {};
  }
  const std::string shard = shard_file(file, checksum(name));
  if (access(shard.c_str(), F_OK) != 0) {
    make_shards(file);
  }
  return try_exclusive_lock(shard, name);
}

bool has_sharded_lock(const std::string& file, std::string_view name) {
  return is_locked(shard_file(file, checksum(name)), name) || is_locked(file, name);
}

}  // namespace perdure
