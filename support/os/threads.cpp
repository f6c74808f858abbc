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

SideThread::~SideThread() {
  if (thread_.joinable()) {
    {
      const std::scoped_lock lock(mutex_);
      ending_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }
}

void SideThread::post(std::function<void()> job) {
  {
    const std::scoped_lock lock(mutex_);
    if (!thread_.joinable()) {
      thread_ = quiet_thread([this] { run(); });
    }
    jobs_.push_back(std::move(job));
  }
  changed_.notify_all();
}

void SideThread::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return jobs_.empty(); });
}

void SideThread::run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return ending_ || !jobs_.empty(); });
    if (jobs_.empty()) {
      return;
    }
    const std::function<void()>& job = jobs_.front();
    lock.unlock();
    job();
    lock.lock();
    jobs_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace perdure
