#pragma once

// A fork copies the page tables, so it takes longer as a process grows. A server therefore forks
// once, while it is small, and that copy forks its supervisors.

#include <sys/types.h>

#include "support/os/files.hpp"
#include "support/os/supervisor.hpp"

namespace perdure {

// Make it before any thread starts or the store is opened, and let it outlive every event loop. A
// process has at most one. Programs get the umask, limits and working directory that the process
// has now. If the launcher cannot start, or is killed, the process forks its own supervisors.
class Launcher {
 public:
  Launcher();
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

 private:
  Descriptor socket_;
  pid_t id_ = -1;
};

// Hands the orders to the launcher, without waiting. A failure after that comes as the report on
// the lifeline. False, and nothing will start, if there is no launcher or it is far behind. Any
// thread may call it.
[[nodiscard]] bool launch_supervisor(const SupervisorOrders& orders);

}  // namespace perdure
