#pragma once

#include <string>
#include <vector>

#include <sys/types.h>

#include "support/os/event_loop.hpp"
#include "support/os/files.hpp"

namespace perdure {

// A supervisor that has ended, or has been told to.
struct EndingSupervisor {
  pid_t id = -1;
  Descriptor lifeline;  // Our end, which nothing else watches.
  std::string program;
  // Kept open, so that a program that says goodbye does not die of SIGPIPE.
  std::vector<Descriptor> pipes;
};

// Reaps it once it is gone, while the loop goes on. If the loop is destroyed first, that waits for
// it, for five seconds at most.
void reap_later(EventLoop& loop, EndingSupervisor supervisor);

}  // namespace perdure
