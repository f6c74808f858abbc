#pragma once

// One connection to PostgreSQL, and the clock and the errors that go with it.

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/postgres/dialing.hpp"
#include "checkpoints/postgres/values.hpp"
#include "support/error.hpp"
#include "support/time.hpp"

namespace perdure {

// A clock that never jumps, and that runs on while the machine sleeps, as the database's does.
[[nodiscard]] Milliseconds boot_clock();

// The moment on that clock at which to give up. It is asked again and again, and may move.
using Deadline = std::function<Milliseconds()>;

// A failure with its SQLSTATE, or with none if the server did not report it.
class SqlError : public Error {
 public:
  SqlError(Kind kind, const std::string& message, std::string_view state);

  [[nodiscard]] bool is(std::string_view state) const { return state == state_.data(); }

 private:
  std::array<char, 6> state_{};
};

// The states that the schema's functions raise.
inline constexpr std::string_view taken_over_state = "PD001";
inline constexpr std::string_view lease_over_state = "PD002";

// Of a server that is up and turns the connection down.
inline constexpr std::string_view refused_state = "08004";

// One connection, for one thread at a time, that never waits past a deadline and never retries. It
// opens when it is needed. If it breaks or time runs out, it closes and throws an `unavailable`
// SqlError, and the statement may or may not have been carried out.
//
// A pooler may give each transaction another connection to the server, which other clients use too.
// So through one, nothing outlasts a transaction: no setting, and no prepared statement.
class Connection {
 public:
  explicit Connection(Address address) : address_(std::move(address)) {}

  // One transaction and, but for the statement's first use, one round trip.
  Rows run(const std::string& statement, const Parameters& parameters, const Deadline& deadline);

  // Several statements without parameters, in one transaction. The last one's rows are text.
  Rows run_script(const std::string& script, const Deadline& deadline);

  // The server undoes a transaction that is open.
  void close() { link_.reset(); }

  [[nodiscard]] bool is_open() const { return link_ != nullptr; }

  // Opens it, to find out whether there is a pooler. Notifications do not pass through one.
  [[nodiscard]] bool is_pooled(const Deadline& deadline);

  // Whether the server is slow to take a connection, or says that it is starting, as one does that
  // has been paused. It is not if nothing listens there.
  [[nodiscard]] bool may_be_waking() const { return dialing_ || slow_attempts_ > 0; }

  // How long to wait for such a server: the URL's connect_timeout, or a minute.
  [[nodiscard]] Milliseconds time_to_wake() const;

  [[nodiscard]] std::uint64_t times_opened() const { return times_opened_; }

  // -1 while it is closed.
  [[nodiscard]] int socket() const;

  // The payloads of the notifications that have arrived. It does not wait.
  [[nodiscard]] std::vector<std::string> take_notifications();

 private:
  void open(const Deadline& deadline);
  [[nodiscard]] bool needs_settings() const;
  Rows await_result(int sent, const Deadline& deadline);
  std::vector<Rows> await_results(int sent, const Deadline& deadline);
  SqlError failure_in(const pg_result* result);
  void await_socket(short events, const Deadline& deadline);
  [[noreturn]] void hang_up(const std::string& why);

  Address address_;
  Link link_{nullptr, nullptr};
  std::optional<Dialing> dialing_;  // Outlasts a caller that gives up, for the next to wait on.
  std::map<std::string, std::string> prepared_;  // Names, by statement.
  std::uint64_t times_opened_ = 0;
  int slow_attempts_ = 0;  // To connect, in a row.
  bool is_pooled_ = false;
};

}  // namespace perdure
