#include "runtime/service/views/overviews.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "runtime/agent/cron.hpp"
#include "runtime/host/scheduler.hpp"
#include "runtime/loop/reasons.hpp"
#include "runtime/service/views/listing.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure {
namespace {

// The shelf goes by the log, and a decision may be in the inbox, or in that of a subagent.
std::optional<WaitingSession> waiting_session(Store& store, SessionRow row) {
  if (row.status == SessionStatus::cancelled && !row.needs) {
    return std::nullopt;  // A subagent keeps its place until it has read the cancellation.
  }
  const std::optional<Log> log = open_log(store, row.id);
  if (!log) {
    return std::nullopt;
  }
  const Session session = current_state(*log);
  WaitingSession found{std::move(row), open_calls_of(*log, session),
                       unless_empty(session.work.user)};
  found.needs = summary_of(session).needs;
  if (std::string reason = describe_stop(session); !reason.empty()) {
    found.reason = std::move(reason);
  }
  const bool is_asking = !found.waiting.empty() || !found.unknown.empty();
  if (found.needs->empty() && is_asking && !session.lifecycle.moved) {
    found.needs = "subagent";
  }
  const bool has_calls =
      is_asking || (!found.interrupted.empty() && found.status != SessionStatus::running);
  if (found.needs->empty() || (!has_calls && *found.needs != "resume")) {
    return std::nullopt;
  }
  return found;
}

}  // namespace

Paged<WaitingSession> list_waiting(const Requester& who, const WaitingRequest& request) {
  const SessionFilter filter{
      .agent = request.agent, .user = user_for(who, request.user), .needs_person = true};
  std::vector<WaitingSession> rows;
  visit_sessions(who, filter, request.after, [&](SessionRow row) {
    // The place that a subagent gives its root is under no agent, and under its own user.
    if (!filter.agent.empty() && row.agent != filter.agent) {
      return true;
    }
    // A damaged session takes no decision, and must not hide the others.
    static_cast<void>(damage_in([&] {
      if (auto found = waiting_session(*who.storage.store, std::move(row));
          found && (filter.user.empty() || found->user == filter.user)) {
        rows.push_back(std::move(*found));
      }
    }));
    return rows.size() < request.limit;
  });
  return page_of(std::move(rows), request);
}

std::vector<ScheduleRow> schedules_of(const Requester& who) {
  std::vector<ScheduleRow> rows;
  for (const std::shared_ptr<const Definition>& definition : who.served->definitions()) {
    for (std::size_t at = 0; at < definition->schedules.size(); ++at) {
      const Schedule& schedule = definition->schedules[at];
      rows.push_back({definition->agent.name, schedule.cron, schedule.timezone, schedule.task,
                      format_time(Cron(schedule.cron, schedule.timezone).next_after(wall_clock())),
                      unless_empty(last_firing(*who.storage.store, *definition, at))});
    }
  }
  std::ranges::stable_sort(rows, {}, &ScheduleRow::next);
  return rows;
}

std::vector<std::string> agents_by_fit(const Requester& who, const std::string& id) {
  const Log log = find_session(who.storage, id);
  std::set<std::string> called;
  const auto note_calls = [&](const Entry& entry, std::size_t) {
    for (const ProposedCall& call : std::get<ModelReplied>(entry.event).calls) {
      called.insert(call.tool);
    }
    return true;
  };
  // The latest few hundred turns tell it as well as all would.
  constexpr Seq most_events = 2000;
  scan(log, {log.head.seq - std::min(log.head.seq, most_events) + 1, log.head.seq}, note_calls,
       {ModelReplied::type});

  std::map<std::string, std::pair<bool, std::ptrdiff_t>> fit;
  for (const ServedAgent& served : who.served->all()) {
    const std::shared_ptr<const Definition> definition = who.served->definition(served);
    const auto is_known = [&](const std::string& tool) {
      return find_tool(definition->agent, tool) != nullptr;
    };
    // An agent without a model cannot carry a conversation on.
    fit[served.name] = {served.name == log.summary.agent,
                        definition->agent.model ? std::ranges::count_if(called, is_known) : -1};
  }
  std::vector<std::string> names = who.served->names();
  std::ranges::stable_sort(names, std::greater(),
                           [&](const std::string& name) { return fit.at(name); });
  return names;
}

}  // namespace perdure
