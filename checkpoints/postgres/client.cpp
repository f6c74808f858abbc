#include "checkpoints/postgres/client.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "checkpoints/postgres/schema.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

constexpr Milliseconds patience = 3000;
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

}  // namespace

std::int64_t random_id() { return static_cast<std::int64_t>(checksum(random_name(26)) >> 1U); }

Error lease_is_over() {
  return {Error::Kind::unavailable,
          "this process's lease on its sessions has run out, as the database did not answer in "
          "time; what was committed is safe"};
}

Client::Client(const Address& address) : connection_(address) {
  persist([&](const Deadline& deadline) {
    try {
      prepare_schema(connection_, deadline);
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
  if (writes_ > 0 && times_connected() == 1) {
    attempt("select drop_receipt($1)", {id_});
  }
}

Rows Client::retrying(const std::string& statement, const Parameters& parameters) {
  Rows rows;
  persist(
      [&](const Deadline& deadline) { rows = connection_.run(statement, parameters, deadline); });
  return rows;
}

Json Client::write(const std::string& function, Parameters parameters) {
  std::string arguments;
  for (std::size_t number = 1; number <= parameters.size(); ++number) {
    arguments += fmt::format("{}${}", number > 1 ? ", " : "", number);
  }
  const std::string receipt = fmt::format("${}, ${}", parameters.size() + 1, parameters.size() + 2);
  parameters.insert(parameters.end(), {id_, ++writes_});
  const Rows rows =
      retrying(fmt::format("select coalesce(find_receipt({0}), keep_receipt({0}, {1}({2})))",
                           receipt, function, arguments),
               parameters);
  return rows.is_null(0, 0) ? Json() : parse_stored_json(rows.bytes(0, 0));
}

bool Client::attempt(const std::string& statement, const Parameters& parameters) noexcept {
  try {
    if (connection_.is_open()) {
      const Milliseconds end = boot_clock() + patience;
      connection_.run(statement, parameters,
                      [&] { return lease_ ? std::min(end, lease_->ends_at()) : end; });
      return true;
    }
  } catch (const std::exception& error) {
    log_debug(error.what());
  }
  return false;
}

void Client::give_up_lease() {
  if (lease_) {
    std::exchange(lease_, nullptr)->end();
    calm_at_ = boot_clock() + time_to_stop_calls;
  }
}

void Client::require_calm() {
  if (lease_ && !lease_->holds()) {
    give_up_lease();
  }
  if (boot_clock() < calm_at_) {
    throw lease_is_over();
  }
}

void Client::persist(const std::function<void(const Deadline&)>& work) {
  require_calm();
  const Milliseconds start = boot_clock();
  Milliseconds reconnect_by = start + (down_ ? single_try : patience);
  const Deadline deadline = [&] {
    if (lease_) {
      return std::min(start + longest_call, lease_->ends_at());
    }
    return connection_.is_open() ? start + longest_call : reconnect_by;
  };
  for (;;) {
    const bool was_open = connection_.is_open();
    try {
      work(deadline);
      down_ = false;
      return;
    } catch (const SqlError& error) {
      if (!may_pass(error)) {
        throw;
      }
      log_debug(error.what());
      if (was_open) {
        reconnect_by = std::min(boot_clock() + patience, start + longest_call);
      }
      if (boot_clock() >= deadline() || (down_ && !lease_ && !was_open)) {
        down_ = true;
        give_up_lease();  // What became of the statement is unknown, so no session can go on here.
        throw;
      }
    }
    if (!was_open) {
      std::this_thread::sleep_for(std::chrono::milliseconds(retry_interval));
    }
  }
}

}  // namespace perdure
