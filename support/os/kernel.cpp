#include "support/os/kernel.hpp"

#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <string_view>

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/os/files.hpp"

namespace perdure {
namespace {

// Old headers lack some of these. The numbers are those of x86-64 and aarch64.
#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif

// The kernel's `struct open_how`, and its RESOLVE_NO_SYMLINKS.
struct OpenHow {
  std::uint64_t flags = 0;
  std::uint64_t mode = 0;
  std::uint64_t resolve = 0;
};
constexpr std::uint64_t resolve_no_links = 0x04;

// It calls getdents64 since opendir allocates.
bool close_listed(int first, int last) {
  const Descriptor folder(open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) {
    return false;
  }
  alignas(dirent64) std::array<char, 4096> entries{};
  long size = 0;
  while ((size = syscall(SYS_getdents64, folder.get(), entries.data(), entries.size())) > 0) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + offset);
      const std::string_view name = static_cast<const char*>(entry->d_name);
      int descriptor = -1;
      std::from_chars(name.data(), name.data() + name.size(), descriptor);
      if (descriptor >= first && descriptor <= last && descriptor != folder.get()) {
        close(descriptor);
      }
      offset += entry->d_reclen;
    }
  }
  return size == 0;
}

}  // namespace

bool close_descriptors(int first, int last) {
  return syscall(SYS_close_range, first, last, 0) == 0 || close_listed(first, last);
}

void kill_stranger(pid_t process, const std::function<bool()>& is_target) {
  // A pidfd stays with one process, so the question comes after it is open.
  const Descriptor pinned(static_cast<int>(syscall(SYS_pidfd_open, process, 0)));
  if (!is_target()) {
    return;
  }
  if (pinned) {
    syscall(SYS_pidfd_send_signal, pinned.get(), SIGKILL, nullptr, 0);
  } else {
    kill(process, SIGKILL);
  }
}

bool is_free_of_links(const std::string& path) {
  const OpenHow how{.flags = O_PATH | O_CLOEXEC, .resolve = resolve_no_links};
  const Descriptor found(
      static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof(how))));
  return static_cast<bool>(found);
}

}  // namespace perdure
