#include "checkpoints/postgres/connection.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <ctime>

#include <fmt/format.h>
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

std::string settings(bool is_local, const std::string& condition) {
  return fmt::format(fmt::runtime(statement("settings")), fmt::arg("local", is_local),
                     fmt::arg("condition", condition));
}

const std::string& local_settings() {
  static const std::string text = settings(true, "name not like 'tcp%'");
  return text;
}

int send_plain(PGconn* link, const std::string& text) {
  return PQsendQueryParams(link, text.c_str(), 0, nullptr, nullptr, nullptr, nullptr, 0);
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
  const std::vector<int> binary(parameters.size(), 1);
  open(deadline);
  if (is_pooled_) {
    PGconn* link = link_.get();
    const auto send = [&] {
      return PQsendQueryParams(link, statement.c_str(), static_cast<int>(values.size()), nullptr,
                               values.data(), lengths.data(), binary.data(), 1);
    };
    if (!needs_settings()) {
      return await_result(send(), deadline);
    }
    // All that comes before a pipeline's end is one transaction.
    const bool sent = PQenterPipelineMode(link) == 1 &&
                      send_plain(link, perdure::statement("isolate")) == 1 &&
                      send_plain(link, local_settings()) == 1 && send() == 1 &&
                      send_plain(link, perdure::statement("sync_commit")) == 1;
    return await_results(sent ? PQpipelineSync(link) : 0, deadline).at(2);
  }
  if (!prepared_.contains(statement)) {
    const std::string name = "s" + std::to_string(prepared_.size());
    await_result(PQsendPrepare(link_.get(), name.c_str(), statement.c_str(), 0, nullptr), deadline);
    prepared_[statement] = name;
  }
  return await_result(PQsendQueryPrepared(link_.get(), prepared_[statement].c_str(),
                                          static_cast<int>(values.size()), values.data(),
                                          lengths.data(), binary.data(), 1),
                      deadline);
}

Rows Connection::run_script(const std::string& script, const Deadline& deadline) {
  open(deadline);
  const std::string whole =
      needs_settings() ? fmt::format("{};{};{}", statement("isolate"), local_settings(), script)
                       : script;
  return await_result(PQsendQuery(link_.get(), whole.c_str()), deadline);
}

bool Connection::is_pooled(const Deadline& deadline) {
  open(deadline);
  return is_pooled_;
}

Milliseconds Connection::time_to_wake() const {
  const auto given = address_.find("connect_timeout");
  const long seconds =
      given != address_.end() ? std::strtol(given->second.c_str(), nullptr, 10) : 0;
  return seconds > 0 ? std::min(seconds, 86'400L) * 1000 : 60'000;
}

bool Connection::needs_settings() const {
  return is_pooled_ && PQtransactionStatus(link_.get()) == PQTRANS_IDLE;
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
    // A dead host is soon given up for the next one, and a slow one gets longer each time.
    Address address = address_;
    address.try_emplace("connect_timeout", std::to_string(3 << std::min(slow_attempts_, 3)));
    dialing_.emplace(address);
  }
  std::optional<Dialed> dialed;
  while (!(dialed = dialing_->await(deadline_check_interval))) {
    if (boot_clock() >= deadline()) {
      throw unreachable("it does not answer");
    }
  }
  dialing_.reset();
  slow_attempts_ = dialed->is_slow ? slow_attempts_ + 1 : 0;
  if (!dialed->link) {
    throw unreachable(dialed->failure, dialed->refused ? refused_state : "");
  }
  link_ = std::move(dialed->link);
  prepared_.clear();
  try {
    // A pooler makes up the process id that it tells its client.
    const std::string if_direct =
        settings(false, fmt::format("pg_backend_pid() = {}", PQbackendPID(link_.get())));
    is_pooled_ = await_result(PQsendQuery(link_.get(), if_direct.c_str()), deadline).size() == 0;
  } catch (const Error&) {
    link_.reset();
    throw;
  }
  ++times_opened_;
}

Rows Connection::await_result(int sent, const Deadline& deadline) {
  const std::vector<Rows> results = await_results(sent, deadline);
  return results.empty() ? Rows() : results.back();
}

// Gives each statement's result, or throws the first failure, once the server is ready for more.
std::vector<Rows> Connection::await_results(int sent, const Deadline& deadline) {
  for (int unsent = sent == 1 ? PQflush(link_.get()) : -1; unsent != 0;
       unsent = PQflush(link_.get())) {
    if (unsent < 0) {
      hang_up(complaint_of(link_.get()));
    }
    await_socket(POLLIN | POLLOUT, deadline);
  }
  std::vector<Rows> results;
  std::optional<SqlError> failure;
  for (;;) {
    while (PQisBusy(link_.get()) != 0) {
      await_socket(POLLIN, deadline);
    }
    PGresult* result = PQgetResult(link_.get());
    if (result == nullptr) {
      if (PQpipelineStatus(link_.get()) == PQ_PIPELINE_OFF) {
        break;
      }
      if (PQstatus(link_.get()) != CONNECTION_OK) {
        hang_up(complaint_of(link_.get()));
      }
      continue;  // In a pipeline, a null follows each statement's result.
    }
    results.emplace_back(result);
    if (PQresultStatus(result) == PGRES_FATAL_ERROR && !failure) {
      failure = failure_in(result);
    } else if (PQresultStatus(result) == PGRES_PIPELINE_SYNC &&
               PQexitPipelineMode(link_.get()) == 0) {
      hang_up(complaint_of(link_.get()));
    }
  }
  if (failure) {
    throw SqlError(*failure);
  }
  return results;
}

// Hangs up if the failure is that of the connection.
SqlError Connection::failure_in(const pg_result* result) {
  const std::string state = field_of(result, PG_DIAG_SQLSTATE);
  const std::string message = field_of(result, PG_DIAG_MESSAGE_PRIMARY);
  const bool is_ours = state.starts_with("PD");
  if (kind_of(state) == Error::Kind::unavailable && !is_ours) {
    hang_up(message.empty() ? complaint_of(link_.get()) : message);
  }
  return {kind_of(state), is_ours ? message : "the database says: " + message, state};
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
