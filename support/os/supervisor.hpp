#pragma once

// A process that stands between the runtime and one program, so that the program's whole tree ends
// even when the runtime is killed. It is a fork without exec: the library needs no second binary.

#include <string>
#include <vector>

#include <sys/types.h>

#include "support/os/event_loop.hpp"
#include "support/os/files.hpp"
#include "support/time.hpp"

namespace perdure {

// Made ready before the fork, after which the supervisor may not allocate.
struct SupervisorOrders {
  const char* program = nullptr;
  char* const* arguments = nullptr;
  char* const* environment = nullptr;
  const char* directory = nullptr;
  int input = -1;
  int output = -1;
  int errors = -1;
  // A socket. Its end of file kills the program, and a byte asks it to end first. The report goes
  // back on it.
  int lifeline = -1;
  int lock = -1;              // Kept open until the last process is gone.
  Milliseconds deadline = 0;  // By the wall clock; 0 for none.
};

// Sent once, when every process is gone and the lock is free.
struct SupervisorReport {
  enum class Ending {
    exited,     // `code` is the exit status.
    signalled,  // `code` is the signal.
    stopped,    // The lifeline closed first, or the deadline passed.
    no_setup,   // `code` is an errno, here and below.
    no_directory,
    no_exec,
  };
  Ending ending = Ending::stopped;
  int code = 0;
};

// The supervisor's id, for the caller to reap; or -1, with errno set.
[[nodiscard]] pid_t start_supervisor(const SupervisorOrders& orders);

// Has the kernel continue this process, should it be stopped, whenever the socket gets data or
// ends.
void continue_on_news(int socket);

// A supervisor that has ended, or has been told to.
struct EndingSupervisor {
  pid_t id = -1;        // 0 for one that is the launcher's to reap.
  Descriptor lifeline;  // Our end, which nothing else watches.
  std::string program;
  // Kept open, so that a program that says goodbye does not die of SIGPIPE.
  std::vector<Descriptor> pipes;
};

// Reaps it once it is gone, while the loop goes on. If the loop is destroyed first, that waits for
// it, for five seconds at most.
void reap_later(EventLoop& loop, EndingSupervisor supervisor);

}  // namespace perdure
