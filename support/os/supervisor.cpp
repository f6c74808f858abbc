// All but start_supervisor runs in the fork of a process that may have threads, so it makes only
// async-signal-safe calls: no allocation, no locks, no exceptions.

#include "support/os/supervisor.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <climits>
#include <csignal>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/os/kernel.hpp"

namespace perdure {
namespace {

using Clock = std::chrono::steady_clock;
using Reported = SupervisorReport::Ending;

// For what a program leaves behind to finish, such as the `tee` of its output.
constexpr std::chrono::milliseconds grace(100);

// For a program that is asked to end: before SIGTERM, and again before SIGKILL.
constexpr std::chrono::seconds patience(1);

// A copy of the runtime's other descriptors would keep its locks and other calls' lifelines alive.
bool close_the_rest(const SupervisorOrders& orders) {
  std::array kept{orders.input, orders.output, orders.errors, orders.lifeline, orders.lock};
  std::ranges::sort(kept);
  int first = 0;
  for (const int descriptor : kept) {
    if (descriptor > first && !close_descriptors(first, descriptor - 1)) {
      return false;
    }
    first = descriptor + 1;
  }
  return close_descriptors(first);
}

bool set_standard_streams(SupervisorOrders& orders) {
  // If the runtime's own were closed, any of these may have their numbers.
  for (int* descriptor :
       {&orders.input, &orders.output, &orders.errors, &orders.lifeline, &orders.lock}) {
    if (*descriptor >= 0 && *descriptor <= STDERR_FILENO) {
      *descriptor = fcntl(*descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    }
  }
  return dup2(orders.input, STDIN_FILENO) >= 0 && dup2(orders.output, STDOUT_FILENO) >= 0 &&
         dup2(orders.errors, STDERR_FILENO) >= 0;
}

// Nothing that is aimed at the runtime should end the supervisor and orphan the program: not
// Ctrl-C, not a kill by name, and no signal that can be blocked, for they all stay blocked.
bool detach() {
  const struct sigaction by_default{};
  for (int number = 1; number < NSIG; ++number) {
    sigaction(number, &by_default, nullptr);
  }
  return setsid() >= 0 && prctl(PR_SET_NAME, "tool-supervisor") == 0 &&
         prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

// -1, with errno set, if the program did not start. vfork spares a second copy of the runtime's
// page tables; posix_spawn, which does the same, is not async-signal-safe. The reason for a failure
// comes through a pipe, since TSan and emulators turn vfork into fork.
pid_t start_program(const SupervisorOrders& orders) {
  sigset_t none;
  sigemptyset(&none);
  std::array<int, 2> failures{};
  if (pipe2(failures.data(), O_CLOEXEC) != 0) {
    return -1;
  }
  const pid_t program = vfork();  // NOLINT(bugprone-unsafe-functions): see above.
  if (program == 0) {
    setpgid(0, 0);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    execve(orders.program, orders.arguments, orders.environment);
    const int reason = errno;
    _exit(write(failures[1], &reason, sizeof reason) < 0 ? 126 : 127);
  }
  int failure = errno;
  close(failures[1]);
  const bool failed = program < 0 || read(failures[0], &failure, sizeof failure) > 0;
  close(failures[0]);
  if (failed) {
    errno = failure;
    return -1;
  }
  return program;
}

// Reaps the children that have ended, and notes the program's end. False if none is left.
bool reap(pid_t program, SupervisorReport& report) {
  int status = 0;
  pid_t child = 0;
  while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
    if (child == program && report.ending == Reported::stopped) {
      report = WIFEXITED(status) ? SupervisorReport{Reported::exited, WEXITSTATUS(status)}
                                 : SupervisorReport{Reported::signalled, WTERMSIG(status)};
    }
  }
  return child == 0;
}

// Returns when all have ended, the grace after the program's end is over, the deadline has come, or
// the lifeline stirs.
SupervisorReport await_end(pid_t program, int lifeline, int child_signals,
                           Clock::time_point deadline) {
  SupervisorReport report;
  std::array<pollfd, 2> watched{
      {{.fd = lifeline, .events = POLLIN}, {.fd = child_signals, .events = POLLIN}}};
  while (reap(program, report) && watched[0].revents == 0 && Clock::now() < deadline) {
    if (report.ending != Reported::stopped) {
      deadline = std::min(deadline, Clock::now() + grace);
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    poll(watched.data(), watched.size(),
         deadline == Clock::time_point::max()
             ? -1
             : static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX)));
    signalfd_siginfo signal{};
    while (read(child_signals, &signal, sizeof signal) > 0) {
    }
  }
  return report;
}

SupervisorReport attend(pid_t program, int lifeline, int child_signals,
                        Clock::time_point deadline) {
  SupervisorReport report = await_end(program, lifeline, child_signals, deadline);
  char asked = 0;
  if (report.ending != Reported::stopped || recv(lifeline, &asked, 1, MSG_DONTWAIT) != 1) {
    return report;
  }
  report = await_end(program, lifeline, child_signals, Clock::now() + patience);
  if (report.ending != Reported::stopped) {
    return report;
  }
  kill(-program, SIGTERM);
  return await_end(program, lifeline, child_signals, Clock::now() + patience);
}

// A child keeps its id until it is reaped here, so no other process can be hit.
void kill_children() {
  const Descriptor list(open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> buffer{};
  const char* next = buffer.data();
  const char* end = next + std::max<ssize_t>(read(list.get(), buffer.data(), buffer.size()), 0);
  // A space follows each id, so one that the buffer cuts short is left for the next round.
  for (const char* space = nullptr; (space = std::find(next, end, ' ')) != end; next = space + 1) {
    pid_t child = 0;
    std::from_chars(next, space, child);
    if (child > 0) {
      kill(child, SIGKILL);
    }
  }
}

// The supervisor is a subreaper: each death hands it the next generation, whatever its session.
void end_descendants() {
  pid_t ended = waitpid(-1, nullptr, WNOHANG);
  while (ended >= 0) {
    if (ended == 0) {
      kill_children();
    }
    ended = waitpid(-1, nullptr, ended == 0 ? 0 : WNOHANG);
  }
}

SupervisorReport run_program(SupervisorOrders& orders) {
  if (!close_the_rest(orders) || !set_standard_streams(orders) || !detach()) {
    return {.ending = Reported::no_setup, .code = errno};
  }
  continue_on_news(orders.lifeline);
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  const Descriptor child_signals(signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!child_signals) {
    return {.ending = Reported::no_setup, .code = errno};
  }
  if (chdir(orders.directory) != 0) {
    return {.ending = Reported::no_directory, .code = errno};
  }
  const Clock::time_point deadline =
      orders.deadline == 0
          ? Clock::time_point::max()
          : Clock::now() + std::chrono::milliseconds(orders.deadline - wall_clock());
  // The orders may have waited for the launcher, and the runtime may have died meanwhile.
  pollfd end{.fd = orders.lifeline, .events = POLLRDHUP};
  if (deadline <= Clock::now() || poll(&end, 1, 0) > 0) {
    return {};
  }
  const pid_t program = start_program(orders);
  if (program < 0) {
    return {.ending = Reported::no_exec, .code = errno};
  }
  const SupervisorReport report = attend(program, orders.lifeline, child_signals.get(), deadline);
  if (report.ending == Reported::stopped) {
    // The group dies at once, so that no member of a pipeline goes on with half of its input.
    kill(-program, SIGKILL);
  }
  return report;
}

[[noreturn]] void supervise(SupervisorOrders orders) {
  const SupervisorReport report = run_program(orders);
  end_descendants();
  close(orders.lock);
  _exit(write(orders.lifeline, &report, sizeof report) < 0 ? 1 : 0);
}

}  // namespace

// SIGCONT takes effect even while it is blocked.
void continue_on_news(int socket) {
  if (fcntl(socket, F_SETSIG, SIGCONT) == 0 && fcntl(socket, F_SETOWN, getpid()) == 0) {
    fcntl(socket, F_SETFL, O_ASYNC);
  }
}

pid_t start_supervisor(const SupervisorOrders& orders) {
  // Blocked from before the fork, or one of the runtime's handlers could run in the copy.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t supervisor = fork();
  if (supervisor == 0) {
    supervise(orders);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return supervisor;
}

}  // namespace perdure
