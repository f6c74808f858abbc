#include "checkpoints/postgres/connection.hpp"

#include <algorithm>
#include <climits>
#include <ctime>

#include <libpq-fe.h>
#include <poll.h>

#include "checkpoints/postgres/sql.hpp"

namespace perdure {
namespace {

constexpr Milliseconds deadline_check_interval = 25;

Error::Kind kind_of(std::string_view state) {
  // The last is from a primary that has become a standby.
  if (state.empty() || state.starts_with("08") || state.starts_with("57P") ||
      state == lease_over_state || state == "25006") {
    return Error::Kind::unavailable;
  }
  if (state == taken_over_state) {
    return Error::Kind::owned;
  }
  if (state.starts_with("22")) {
    return Error::Kind::bad_input;
  }
  return state == "XX001" || state == "XX002" ? Error::Kind::damaged : Error::Kind::failed;
}

std::string field_of(const PGresult* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text != nullptr ? text : "";
}

SqlError unreachable(const std::string& why, std::string_view state = {}) {
  return {Error::Kind::unavailable, "cannot reach the database: " + why, state};
}

}  // namespace

Milliseconds boot_clock() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return (now.tv_sec * 1000) + (now.tv_nsec / 1'000'000);
}

SqlError::SqlError(Kind kind, const std::string& message, std::string_view state)
    : Error(kind, message) {
  state.copy(state_.data(), state_.size() - 1);
}

Rows Connection::run(const std::string& statement, const Parameters& parameters,
                     const Deadline& deadline) {
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const SqlValue& parameter : parameters) {
    const std::optional<std::string>& bytes = parameter.bytes();
    if (bytes && bytes->size() > INT_MAX / 2) {
      throw Error(Error::Kind::failed, "the database takes no more than 1 GB in one commit");
    }
    values.push_back(bytes ? bytes->data() : nullptr);
    lengths.push_back(bytes ? static_cast<int>(bytes->size()) : 0);
  }
  open(deadline);
  if (!prepared_.contains(statement)) {
    const std::string name = "s" + std::to_string(prepared_.size());
    await_result(PQsendPrepare(link_.get(), name.c_str(), statement.c_str(), 0, nullptr), deadline);
    prepared_[statement] = name;
  }
  const std::vector<int> binary(parameters.size(), 1);
  return await_result(PQsendQueryPrepared(link_.get(), prepared_[statement].c_str(),
                                          static_cast<int>(values.size()), values.data(),
                                          lengths.data(), binary.data(), 1),
                      deadline);
}

Rows Connection::run_script(const std::string& script, const Deadline& deadline) {
  open(deadline);
  return await_result(PQsendQuery(link_.get(), script.c_str()), deadline);
}

int Connection::socket() const { return PQsocket(link_.get()); }

std::vector<std::string> Connection::take_notifications() {
  if (link_ && PQconsumeInput(link_.get()) == 0) {
    hang_up(complaint_of(link_.get()));
  }
  std::vector<std::string> payloads;
  while (PGnotify* notification = PQnotifies(link_.get())) {
    payloads.emplace_back(notification->extra);
    PQfreemem(notification);
  }
  return payloads;
}

void Connection::open(const Deadline& deadline) {
  if (link_) {
    return;
  }
  if (!dialing_) {
    dialing_.emplace(address_);
  }
  std::optional<Dialed> dialed;
  while (!(dialed = dialing_->await(deadline_check_interval))) {
    if (boot_clock() >= deadline()) {
      throw unreachable("it does not answer");
    }
  }
  dialing_.reset();
  if (!dialed->link) {
    throw unreachable(dialed->failure, dialed->refused ? refused_state : "");
  }
  link_ = std::move(dialed->link);
  prepared_.clear();
  try {
    await_result(PQsendQuery(link_.get(), statement("settings").c_str()), deadline);
  } catch (const Error&) {
    link_.reset();
    throw;
  }
  ++times_opened_;
}

// Gives the last result, or throws the first failure, once the server is ready for more.
Rows Connection::await_result(int sent, const Deadline& deadline) {
  for (int unsent = sent == 1 ? PQflush(link_.get()) : -1; unsent != 0;
       unsent = PQflush(link_.get())) {
    if (unsent < 0) {
      hang_up(complaint_of(link_.get()));
    }
    await_socket(POLLIN | POLLOUT, deadline);
  }
  Rows rows;
  std::optional<SqlError> failure;
  for (;;) {
    while (PQisBusy(link_.get()) != 0) {
      await_socket(POLLIN, deadline);
    }
    PGresult* result = PQgetResult(link_.get());
    if (result == nullptr) {
      break;
    }
    rows = Rows(result);
    if (PQresultStatus(result) == PGRES_FATAL_ERROR && !failure) {
      const std::string state = field_of(result, PG_DIAG_SQLSTATE);
      const std::string message = field_of(result, PG_DIAG_MESSAGE_PRIMARY);
      const bool is_ours = state.starts_with("PD");
      if (kind_of(state) == Error::Kind::unavailable && !is_ours) {
        hang_up(message.empty() ? complaint_of(link_.get()) : message);
      }
      failure.emplace(kind_of(state), is_ours ? message : "the database says: " + message, state);
    }
  }
  if (failure) {
    throw SqlError(*failure);
  }
  return rows;
}

void Connection::await_socket(short events, const Deadline& deadline) {
  for (pollfd watched{.fd = socket(), .events = events};;) {
    const Milliseconds left = deadline() - boot_clock();
    const auto wait = static_cast<int>(std::clamp<Milliseconds>(left, 0, deadline_check_interval));
    if (poll(&watched, 1, wait) > 0) {
      break;
    }
    if (left <= 0) {
      hang_up("it does not answer");
    }
  }
  if (PQconsumeInput(link_.get()) == 0) {
    hang_up(complaint_of(link_.get()));
  }
}

void Connection::hang_up(const std::string& why) {
  link_.reset();
  throw unreachable(why);
}

}  // namespace perdure
