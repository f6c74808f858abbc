#include "checkpoints/postgres/lease.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include <poll.h>
#include <sys/eventfd.h>

#include "checkpoints/postgres/sql.hpp"
#include "support/json.hpp"
#include "support/os/threads.hpp"

namespace perdure {
namespace {

constexpr Milliseconds lease_retry_interval = 100;
constexpr Milliseconds polling_interval = 500;
constexpr std::size_t most_mail = 10'000;

}  // namespace

Milliseconds lease_length() {
  const char* chosen = std::getenv("PERDURE_LEASE_SECONDS");
  if (chosen == nullptr || *chosen == '\0') {
    return 10'000;
  }
  const double seconds = parse_json(chosen).value_or(Json()).number().value_or(0);
  if (seconds < 1 || seconds > 3600) {
    throw bad_input("PERDURE_LEASE_SECONDS must be a number from 1 to 3600");
  }
  return static_cast<Milliseconds>(seconds * 1000);
}

Lease::Lease(std::int64_t holder, Milliseconds length, Milliseconds asked_at)
    : holder_(holder), usable_(length - (length / 5)), ends_at_(asked_at + usable_) {}

bool Lease::holds() {
  if (boot_clock() < ends_at_) {
    return true;
  }
  end();
  return false;
}

void Lease::extend(Milliseconds asked_at) {
  if (Milliseconds seen = ends_at_; boot_clock() < seen) {
    ends_at_.compare_exchange_strong(seen, asked_at + usable_);
  }
}

LeaseKeeper::LeaseKeeper(Address address, Milliseconds length)
    : connection_(std::move(address)),
      length_(length),
      work_ready_(new_eventfd()),
      alarm_(new_eventfd()),
      thread_(quiet_thread([this] { run(); })) {}

LeaseKeeper::~LeaseKeeper() {
  stopping_ = true;
  eventfd_write(alarm_.get(), 1);
  thread_.join();
}

void LeaseKeeper::keep(std::shared_ptr<Lease> lease) {
  const std::scoped_lock lock(mutex_);
  lease_ = std::move(lease);
  renew_at_ = boot_clock() + (length_ / 10);
  eventfd_write(alarm_.get(), 1);
}

void LeaseKeeper::listen() {
  if (!wanted_ && !wanted_.exchange(true)) {
    eventfd_write(alarm_.get(), 1);
  }
}

Mail LeaseKeeper::take_mail() {
  const std::scoped_lock lock(mutex_);
  mail_.for_anyone = mail_.for_anyone || !is_listening_;
  return std::exchange(mail_, {});
}

void LeaseKeeper::run() {
  while (!stopping_) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Lease> lease = lease_ && lease_->holds() ? lease_ : nullptr;
    const Milliseconds now = boot_clock();
    const Milliseconds due = lease ? renew_at_ : now + length_;
    lock.unlock();

    // Short enough to try again on a new connection, if this one has gone silent.
    const Deadline deadline = [&] { return stopping_ ? 0 : now + (length_ / 3); };
    try {
      if (now >= due) {
        wanted_ = true;
      }
      const Milliseconds next_poll = wanted_ ? keep_listening(deadline) : due;
      if (now >= due) {
        renew(*lease, deadline);
      }
      deliver(connection_.take_notifications(), false);
      sleep_until(std::min(due, next_poll));
    } catch (const Error&) {
      // Whoever needs the database meets the same trouble, and reports it.
      is_listening_ = false;
      sleep_until(boot_clock() + lease_retry_interval);
    }
  }
}

// No notification passes through a pooler, so behind one, everybody is told to look now and then.
// Returns when that is next due.
Milliseconds LeaseKeeper::keep_listening(const Deadline& deadline) {
  const bool polls = connection_.is_pooled(deadline);
  if (!is_listening_ && !polls) {
    connection_.run_script("listen perdure", deadline);
  }
  if (!is_listening_ || boot_clock() >= poll_at_) {
    deliver({}, true);
    is_listening_ = true;
    poll_at_ = polls ? boot_clock() + polling_interval : INT64_MAX;
  }
  return poll_at_;
}

void LeaseKeeper::renew(Lease& lease, const Deadline& deadline) {
  const Milliseconds asked_at = boot_clock();
  if (connection_.run("select " + call_of("renew", 2), {lease.holder(), length_}, deadline)
          .flag(0, 0)) {
    lease.extend(asked_at);
  } else {
    lease.end();
  }
  const std::scoped_lock lock(mutex_);
  renew_at_ = asked_at + (length_ / 10);
}

// A payload is a session that has mail, or empty if there is something to claim.
void LeaseKeeper::deliver(const std::vector<std::string>& payloads, bool for_anyone) {
  if (payloads.empty() && !for_anyone) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  mail_.sessions.insert(payloads.begin(), payloads.end());
  if (for_anyone || mail_.sessions.size() > most_mail) {
    mail_ = {.for_anyone = true};
  }
  eventfd_write(work_ready_.get(), 1);
}

void LeaseKeeper::sleep_until(Milliseconds until) {
  std::array<pollfd, 2> watched{
      {{.fd = alarm_.get(), .events = POLLIN}, {.fd = connection_.socket(), .events = POLLIN}}};
  poll(watched.data(), watched.size(),
       static_cast<int>(std::max<Milliseconds>(until - boot_clock(), 0)));
  eventfd_t ignored = 0;
  eventfd_read(alarm_.get(), &ignored);
}

}  // namespace perdure
