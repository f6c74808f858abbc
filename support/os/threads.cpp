#include "support/os/threads.hpp"

#include <csignal>
#include <memory>
#include <utility>

#include <sys/eventfd.h>

#include "support/error.hpp"

namespace perdure {

std::thread quiet_thread(std::function<void()> body) {
  // A thread starts with its parent's mask, so no signal can reach it before it could block them.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) {
    sigdelset(&all, fault);  // If blocked, it would kill the process and pass its handler by.
  }
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
      &before, [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  return std::thread(std::move(body));
}

Descriptor new_eventfd() {
  Descriptor made(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!made) {
    throw system_failure("cannot make an eventfd");
  }
  return made;
}

}  // namespace perdure
