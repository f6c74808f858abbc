#pragma once

// What an operator looks for across the store: who waits for a person, what is scheduled, and which
// agent suits a session. These only read.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/views/session_view.hpp"

namespace perdure {

struct WaitingRequest : Paging {
  std::string agent;
  std::string user;
};
BOOST_DESCRIBE_STRUCT(WaitingRequest, (Paging), (agent, user))

// Its calls include those of its subagents. One that has none has to be resumed, for its `reason`.
struct WaitingSession : SessionRow, OpenCalls {
  std::optional<std::string> user;
};
BOOST_DESCRIBE_STRUCT(WaitingSession, (SessionRow, OpenCalls), (user))

// Whatever their status, and in the order of list_sessions(). The catalog has a shelf for them, so
// the work does not grow with the other sessions.
[[nodiscard]] Paged<WaitingSession> list_waiting(const Requester& who,
                                                 const WaitingRequest& request);

struct ScheduleRow {
  std::string agent;
  std::string cron;
  std::string timezone;
  std::string task;
  std::string next;
  std::optional<std::string> session;  // The last that it started.
};
BOOST_DESCRIBE_STRUCT(ScheduleRow, (), (agent, cron, timezone, task, next, session))

// Those of the served agents and workflows, the next to fire first.
[[nodiscard]] std::vector<ScheduleRow> schedules_of(const Requester& who);

// The names of the served agents. The session's own comes first, and then those that have more of
// the tools that it has called.
[[nodiscard]] std::vector<std::string> agents_by_fit(const Requester& who, const std::string& id);

}  // namespace perdure
