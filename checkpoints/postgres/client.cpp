#include "checkpoints/postgres/client.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/postgres/schema.hpp"
#include "checkpoints/postgres/sql.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

constexpr int most_connections = 4;
constexpr Milliseconds reconnect_patience = 3000;
constexpr Milliseconds single_try = 1000;
constexpr Milliseconds time_to_stop_calls = 1000;
constexpr Milliseconds retry_interval = 50;

// For a server that has the statement and is working on it, or waiting for a lock.
constexpr Milliseconds longest_call = 120'000;

bool may_pass(const SqlError& error) {
  constexpr std::string_view deadlock = "40P01";
  return error.is(deadlock) ||
         (error.kind() == Error::Kind::unavailable && !error.is(lease_over_state));
}

// A paused database gets longer than one that refuses.
Milliseconds time_to_connect_by(const Connection& connection, Milliseconds usually,
                                Milliseconds if_waking) {
  return connection.may_be_waking() ? std::max(usually, if_waking) : usually;
}

}  // namespace

std::int64_t random_id() { return static_cast<std::int64_t>(checksum(random_name(26)) >> 1U); }

Error lease_is_over() {
  return {Error::Kind::unavailable,
          "this process's lease on its sessions has run out, as the database did not answer in "
          "time; what was committed is safe"};
}

Client::Client(const Address& address, const TermsOf& terms_of) {
  for (int count = 0; count < most_connections; ++count) {
    idle_.push_back(&channels_.emplace_back(address));
  }
  persist(borrow()->connection, [&](Connection& connection, const Deadline& deadline) {
    try {
      prepare_schema(connection, deadline, terms_of);
    } catch (const SqlError& error) {
      if (error.is(refused_state)) {
        throw bad_input(error.what());
      }
      throw;
    }
  });
}

// After a reconnection, a copy of some write may still be on its way, and needs the receipt.
Client::~Client() {
  for (const Channel& channel : channels_) {
    if (channel.writes > 0 && channel.connection.times_opened() == 1 && !is_down_) {
      attempt("drop_receipt", {channel.id});
    }
  }
}

Rows Client::read(std::string_view name, const Parameters& parameters) {
  return run(*borrow(), statement(name), parameters);
}

void Client::call(std::string_view function, const Parameters& parameters) {
  run(*borrow(), "select " + call_of(function, parameters.size()), parameters);
}

Json Client::write(std::string_view function, Parameters parameters) {
  const std::size_t count = parameters.size();
  const Loan channel = borrow();
  parameters.insert(parameters.end(), {channel->id, ++channel->writes});
  const Rows rows =
      run(*channel,
          fmt::format("select coalesce(find_receipt(${0}, ${1}), keep_receipt(${0}, ${1}, {2}))",
                      count + 1, count + 2, call_of(function, count)),
          parameters);
  return rows.is_null(0, 0) ? Json() : parse_stored_json(rows.bytes(0, 0));
}

bool Client::attempt(std::string_view function, const Parameters& parameters) noexcept {
  try {
    const Deadline deadline = within(reconnect_patience);
    // A connection that has never been needed is not broken.
    if (const Loan channel = borrow(deadline);
        channel->connection.is_open() || (channel->connection.times_opened() == 0 && !is_down_)) {
      channel->connection.run("select " + call_of(function, parameters.size()), parameters,
                              deadline);
      return true;
    }
  } catch (const std::exception& error) {
    log_debug(error.what());
  }
  return false;
}

void Client::depend_on(std::shared_ptr<Lease> lease) {
  const std::scoped_lock lock(mutex_);
  lease_ = std::move(lease);
}

void Client::throw_if_lease_just_expired() {
  if (const std::shared_ptr<Lease> held = lease(); held && !held->holds()) {
    give_up(held);
  }
  if (boot_clock() < refusing_until_) {
    throw lease_is_over();
  }
}

Client::Loan Client::borrow(const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  while (!returned_.wait_for(lock, std::chrono::milliseconds(retry_interval),
                             [&] { return !idle_.empty(); })) {
    if (boot_clock() >= deadline()) {
      throw Error(Error::Kind::unavailable, "cannot reach the database: it does not answer");
    }
  }
  Channel* lent = idle_.back();
  idle_.pop_back();
  return {lent, [this, opened = lent->connection.times_opened()](Channel* channel) {
            times_connected_ += channel->connection.times_opened() - opened;
            const std::scoped_lock returning(mutex_);
            idle_.push_back(channel);
            returned_.notify_one();
          }};
}

Client::Loan Client::borrow() {
  throw_if_lease_just_expired();
  return borrow(within(longest_call));
}

std::shared_ptr<Lease> Client::lease() {
  const std::scoped_lock lock(mutex_);
  return lease_;
}

// From now, and no later than the end of the lease.
Deadline Client::within(Milliseconds time) {
  return [end = boot_clock() + time, held = lease()] {
    return held ? std::min(end, held->ends_at()) : end;
  };
}

void Client::give_up(const std::shared_ptr<Lease>& lease) {
  lease->end();
  const std::scoped_lock lock(mutex_);
  if (lease_ == lease) {
    lease_.reset();
    refusing_until_ = boot_clock() + time_to_stop_calls;
  }
}

Rows Client::run(Channel& channel, const std::string& text, const Parameters& parameters) {
  Rows rows;
  persist(channel.connection, [&](Connection& connection, const Deadline& deadline) {
    rows = connection.run(text, parameters, deadline);
  });
  return rows;
}

void Client::persist(Connection& connection, const Work& work) {
  const std::shared_ptr<Lease> held = lease();
  const Deadline at_most = within(longest_call);
  Milliseconds reconnect_by = boot_clock() + (is_down_ ? single_try : reconnect_patience);
  const Milliseconds wake_by = boot_clock() + (is_down_ ? 0 : connection.time_to_wake());
  const Deadline deadline = [&] {
    if (held || connection.is_open()) {
      return at_most();
    }
    return time_to_connect_by(connection, reconnect_by, wake_by);
  };
  for (;;) {
    const bool was_open = connection.is_open();
    try {
      work(connection, deadline);
      is_down_ = false;
      return;
    } catch (const SqlError& error) {
      if (!may_pass(error)) {
        throw;
      }
      log_debug(error.what());
      if (was_open) {
        reconnect_by = std::min(boot_clock() + reconnect_patience, at_most());
      }
      if (boot_clock() >= deadline() || (is_down_ && !held && !was_open)) {
        is_down_ = true;
        if (held) {
          give_up(held);  // What became of the statement is unknown, so no session can go on here.
        }
        throw;
      }
    }
    if (!was_open) {
      std::this_thread::sleep_for(std::chrono::milliseconds(retry_interval));
    }
  }
}

}  // namespace perdure
