#pragma once

// Starts the sessions that served agents' schedules call for. The store has a mark of each
// schedule's latest firing, which is committed with that firing's session and outlives it. So any
// number of processes may do this at once.
//
//   cron/KEY          the random end of its sessions' ids, so that nobody can take one in advance
//   cron/KEY TIME     it has no firing left up to then; the id of the last session that it started
//   cron/functions/AGENT      only a process that has the agent's functions may fire its schedules

#include <functional>
#include <memory>
#include <string>

#include "runtime/host/host.hpp"
#include "runtime/host/served_agents.hpp"

namespace perdure {

// The row for an agent whose worker registers these functions, which may be none.
[[nodiscard]] IndexChange functions_mark(const std::string& agent, const Caller& functions);

// What the firing at `time` brings to its session, apart from the id. Throws bad input.
[[nodiscard]] Input firing_input(const Agent& agent, const Schedule& schedule, Milliseconds time);

// The last session that this schedule of the definition has started, if any. This blocks.
[[nodiscard]] std::string last_firing(Store& store, const Definition& definition,
                                      std::size_t index);

// It is for the loop's thread, and the host outlives it. It asks the store only when a firing is
// due.
class Scheduler {
 public:
  // `on_queued` is told when sessions have been left in the store's queue.
  Scheduler(Host& host, std::shared_ptr<const ServedAgents> agents,
            std::function<void()> on_queued);

 private:
  class Timetable;

  void look();

  Host* host_;
  std::shared_ptr<Timetable> timetable_;  // For one job at a time.
  std::function<void()> on_queued_;
  Handle pending_;
};

}  // namespace perdure
