#pragma once

// The lease under which a process holds its sessions. Any thread may use either class, and no call
// waits for the network.

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "checkpoints/postgres/connection.hpp"
#include "support/os/files.hpp"

namespace perdure {

// 10 seconds, or PERDURE_LEASE_SECONDS.
[[nodiscard]] Milliseconds lease_length();

// This process's view of its row in `holders`. It counts the lease from before the request that
// granted it was sent, and ends it a fifth early, which is the time that calls have to be stopped.
class Lease {
 public:
  Lease(std::int64_t holder, Milliseconds length, Milliseconds asked_at);

  [[nodiscard]] std::int64_t holder() const { return holder_; }
  [[nodiscard]] Milliseconds ends_at() const { return ends_at_; }

  // Once this has said no, it never says yes again.
  [[nodiscard]] bool holds();
  void extend(Milliseconds asked_at);
  void end() { ends_at_ = 0; }

 private:
  std::int64_t holder_;
  Milliseconds usable_;
  std::atomic<Milliseconds> ends_at_;
};

// The sessions that may have been sent mail.
struct Mail {
  bool for_anyone = false;  // Some notifications may have been missed.
  std::set<std::string> sessions;
};

// A thread with its own connection, which renews the lease and listens for notifications. So no
// slow statement, and nothing that the event loop does, can cost the lease.
class LeaseKeeper {
 public:
  LeaseKeeper(Address address, Milliseconds length);
  LeaseKeeper(const LeaseKeeper&) = delete;
  LeaseKeeper& operator=(const LeaseKeeper&) = delete;
  ~LeaseKeeper();

  void keep(std::shared_ptr<Lease> lease);

  // Until this is called or a renewal is due, it does not connect, which spares short commands.
  void listen();

  [[nodiscard]] int work_ready_fd() const { return work_ready_.get(); }
  [[nodiscard]] Mail take_mail();  // For anyone, as long as it is not listening.

 private:
  void run();
  Milliseconds keep_listening(const Deadline& deadline);
  void renew(Lease& lease, const Deadline& deadline);
  void deliver(const std::vector<std::string>& payloads, bool for_anyone);
  void sleep_until(Milliseconds until);

  Connection connection_;
  Milliseconds length_;
  Descriptor work_ready_;
  Descriptor alarm_;                  // Wakes the thread.
  std::atomic<bool> wanted_ = false;  // Whether to be connected.
  std::atomic<bool> is_listening_ = false;
  std::atomic<bool> stopping_ = false;
  Milliseconds poll_at_ = 0;  // The thread's own.

  std::mutex mutex_;  // For the next three.
  std::shared_ptr<Lease> lease_;
  Milliseconds renew_at_ = 0;
  Mail mail_;

  std::thread thread_;
};

}  // namespace perdure
