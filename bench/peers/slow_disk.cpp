// bench_slow_disk MICROSECONDS PROGRAM [ARGUMENT...]
//
// Runs a program as if on a slower disk: every sync that it or a descendant makes is held up for
// that long first. Syncs of different threads wait side by side, as in a disk's queue.
//
// A seccomp filter catches the system calls, so this also works for a statically linked program,
// and no other call is slowed. A write to a file that is open with O_DSYNC or O_SYNC is a sync too.
// The filter cannot see a file's flags, so such files get descriptors from a range of their own.
// It needs Linux 5.19.

#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <future>
#include <iostream>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace perdure::bench {
namespace {

using Clock = std::chrono::steady_clock;

// Above those that a contender reaches, and below the usual limit of 1,024.
constexpr std::uint32_t first_synced_descriptor = 1000;

#ifdef SYS_open
constexpr int plain_open = SYS_open;
#else
constexpr int plain_open = SYS_openat;
#endif

// The default holds for every call.
struct Condition {
  std::size_t argument = 0;
  std::uint16_t test = BPF_JGE;
  std::uint32_t operand = 0;
};

void add_rule(std::vector<sock_filter>& filter, int call, Condition condition = {},
              std::uint32_t action = SECCOMP_RET_USER_NOTIF) {
  constexpr std::uint16_t load = BPF_LD | BPF_W | BPF_ABS;
  const std::size_t argument = offsetof(seccomp_data, args) + (8 * condition.argument);
  filter.push_back({load, 0, 0, offsetof(seccomp_data, nr)});
  filter.push_back({BPF_JMP | BPF_JEQ, 0, 3, static_cast<std::uint32_t>(call)});
  filter.push_back({load, 0, 0, static_cast<std::uint32_t>(argument)});
  filter.push_back({static_cast<std::uint16_t>(BPF_JMP | condition.test), 0, 1, condition.operand});
  filter.push_back({BPF_RET, 0, 0, action});
}

// Filters the calling thread and what it starts. Returns the descriptor that reports their calls.
int install_filter() {
  std::vector<sock_filter> filter;
  for (const int call : {SYS_fsync, SYS_fdatasync, SYS_syncfs, SYS_sync}) {
    add_rule(filter, call);
  }
  for (const int call : {SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2}) {
    add_rule(filter, call, {0, BPF_JGE, first_synced_descriptor});
  }
  add_rule(filter, SYS_pwritev2, {5, BPF_JSET, RWF_DSYNC | RWF_SYNC});
  add_rule(filter, SYS_msync, {2, BPF_JSET, MS_SYNC});
  add_rule(filter, SYS_sync_file_range, {3, BPF_JSET, SYNC_FILE_RANGE_WAIT_AFTER});
  add_rule(filter, SYS_openat, {2, BPF_JSET, O_DSYNC});  // O_SYNC includes this bit.
  if (plain_open != SYS_openat) {
    add_rule(filter, plain_open, {1, BPF_JSET, O_DSYNC});
  }
  // A sync by way of these would go unseen, so the program has to do without them.
  for (const int call : {SYS_io_uring_setup, SYS_io_setup}) {
    add_rule(filter, call, {}, SECCOMP_RET_ERRNO | ENOSYS);
  }
  filter.push_back({BPF_RET, 0, 0, SECCOMP_RET_ALLOW});

  const sock_fprog program{static_cast<std::uint16_t>(filter.size()), filter.data()};
  const auto flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
                     SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const auto listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
  if (listener < 0) {
    throw std::system_error(errno, std::generic_category(), "seccomp");
  }
  return static_cast<int>(listener);
}

// The path of an open call, in a form that is valid in this process.
std::string path_to_open(const std::string& process, int folder, std::uint64_t address) {
  std::array<char, PATH_MAX + 1> path{};
  const int memory = open((process + "/mem").c_str(), O_RDONLY);
  const bool is_read = pread(memory, path.data(), PATH_MAX, static_cast<off_t>(address)) > 0;
  close(memory);
  if (!is_read || path[0] == '/') {
    return path.data();
  }
  const std::string from = folder == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(folder);
  return process + from + "/" + path.data();
}

// Opens the file for the caller, under the first free descriptor of the range.
void open_synced(int listener, const seccomp_notif& call) {
  const std::string process = "/proc/" + std::to_string(call.pid);
  const auto& arguments = call.data.args;
  const std::size_t at = call.data.nr == SYS_openat ? 1 : 0;
  const int folder = at == 1 ? static_cast<int>(arguments[0]) : AT_FDCWD;
  const int flags = static_cast<int>(arguments[at + 1]);
  const int file = open(path_to_open(process, folder, arguments[at]).c_str(), flags,
                        static_cast<mode_t>(arguments[at + 2]));
  seccomp_notif_addfd handed{.id = call.id,
                             .flags = SECCOMP_ADDFD_FLAG_SETFD | SECCOMP_ADDFD_FLAG_SEND,
                             .srcfd = static_cast<std::uint32_t>(file),
                             .newfd = first_synced_descriptor,
                             .newfd_flags = static_cast<std::uint32_t>(flags & O_CLOEXEC)};
  while (file >= 0 &&
         access((process + "/fd/" + std::to_string(handed.newfd)).c_str(), F_OK) == 0) {
    ++handed.newfd;
  }
  if (file < 0 || ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &handed) < 0) {
    seccomp_notif_resp failure{.id = call.id, .val = 0, .error = -errno, .flags = 0};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &failure);
  }
  close(file);
}

struct HeldSync {
  std::uint64_t id = 0;
  Clock::time_point until;
};

// Returns once the last filtered process has gone.
void hold_syncs(int listener, std::chrono::microseconds delay) {
  prctl(PR_SET_TIMERSLACK, 1);
  std::deque<HeldSync> held;
  pollfd watched{.fd = listener, .events = POLLIN, .revents = 0};
  while ((watched.revents & POLLHUP) == 0) {
    timespec timeout{.tv_sec = 1, .tv_nsec = 0};
    if (!held.empty()) {
      const std::chrono::nanoseconds left = held.front().until - Clock::now();
      if (left.count() <= 0) {
        seccomp_notif_resp release{
            .id = held.front().id, .val = 0, .error = 0, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &release);
        held.pop_front();
        continue;
      }
      timeout = {.tv_sec = left.count() / std::nano::den, .tv_nsec = left.count() % std::nano::den};
    }
    seccomp_notif call{};
    if (ppoll(&watched, 1, &timeout, nullptr) <= 0 || (watched.revents & POLLIN) == 0 ||
        ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
      continue;
    }
    if (call.data.nr == SYS_openat || call.data.nr == plain_open) {
      open_synced(listener, call);
    } else {
      held.push_back({.id = call.id, .until = Clock::now() + delay});
    }
  }
}

// Leaves a child that holds this process's syncs. The child must not be filtered itself, so it is
// forked from a thread that is older than the filter.
void slow_down(std::chrono::microseconds delay) {
  std::promise<int> installed;
  const std::jthread forker([delay, listening = installed.get_future()]() mutable {
    const int listener = listening.get();
    if (listener >= 0 && fork() == 0) {
      close(STDOUT_FILENO);  // Whoever reads the program's output waits for its end.
      close(STDERR_FILENO);
      setsid();  // After Ctrl-C the program may still need to sync.
      hold_syncs(listener, delay);
      _exit(0);
    }
  });
  try {
    installed.set_value(install_filter());
  } catch (const std::system_error&) {
    installed.set_value(-1);
    throw;
  }
}

}  // namespace
}  // namespace perdure::bench

int main(int count, char** arguments) {
  if (count < 3) {
    std::cerr << "usage: bench_slow_disk MICROSECONDS PROGRAM [ARGUMENT...]\n";
    return 2;
  }
  try {
    perdure::bench::slow_down(std::chrono::microseconds(std::stoi(arguments[1])));
    execvp(arguments[2], arguments + 2);
    throw std::system_error(errno, std::generic_category(), arguments[2]);
  } catch (const std::exception& error) {
    std::cerr << "bench_slow_disk: " << error.what() << '\n';
    return 1;
  }
}
