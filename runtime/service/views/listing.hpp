#pragma once

// Lists the store's sessions, and adds up what they have spent. Both only read. The holder of a
// user's token gets only what is that user's.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/catalog.hpp"
#include "runtime/service/views/session_view.hpp"

namespace perdure {

// Whatever is empty matches every session.
struct ListRequest : Paging {
  std::optional<SessionStatus> status;
  std::string agent;  // Its name.
  std::string user;
  std::string since;   // An age, such as 12h, within which it had an event.
  std::string search;  // Words that its task has all of.
};
BOOST_DESCRIBE_STRUCT(ListRequest, (Paging), (status, agent, user, since, search))

// Those that last started or stopped come first, and a subagent is listed only by its parent.
// docs/internals/postgres.md says how the work depends on the filters.
[[nodiscard]] Paged<SessionRow> list_sessions(const Requester& who, const ListRequest& request);

// The user to filter by: the holder of a user's token, or else the one that was `asked` for.
[[nodiscard]] std::string user_for(const Requester& who, const std::string& asked);

// Visits the rows of find_sessions() after that cursor, for as long as `visit` returns true.
void visit_sessions(const Requester& who, const SessionFilter& filter, const std::string& after,
                    const std::function<bool(SessionRow)>& visit);

BOOST_DEFINE_ENUM_CLASS(UsageGrouping, agent, user, day)

struct UsageRequest {
  UsageGrouping by = UsageGrouping::agent;
  std::string user;
  std::string since;  // An age.
};
BOOST_DESCRIBE_STRUCT(UsageRequest, (), (by, user, since))

// It has the one of these three that it is grouped by. Sessions without a user have "" for one.
struct UsageRow : UsageView {
  Omittable<std::string> agent;
  Omittable<std::string> user;
  Omittable<std::string> day;  // YYYY-MM-DD, by UTC.
};
BOOST_DESCRIBE_STRUCT(UsageRow, (UsageView), (agent, user, day))

[[nodiscard]] inline std::string name_in(const UsageRow& row) {
  return row.agent.value_or(row.user.value_or(row.day.value_or("")));
}

struct UsageReport {
  std::vector<UsageRow> data;  // In the order of their names.
  UsageView total;
};
BOOST_DESCRIBE_STRUCT(UsageReport, (), (data, total))

[[nodiscard]] UsageReport report_usage(const Requester& who, const UsageRequest& request);

}  // namespace perdure
