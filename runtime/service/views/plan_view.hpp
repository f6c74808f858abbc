#pragma once

// How far a session's steps have come, and what its calls are at. The size of these views does not
// grow with the number of a step's items: those that have ended are only counted.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "runtime/service/types/requester.hpp"

namespace perdure {

// A step with several items under way has the last of their statuses in this order.
BOOST_DEFINE_ENUM_CLASS(WorkStatus, blocked, done, skipped, undone, ready, sleeping, waiting,
                        failed, interrupted, running, undoing)

// A call that is open or in doubt, or an item of a step that has failed and has no call now.
struct Activity {
  std::optional<std::string> step;  // Or the key that a program gave the call.
  std::optional<std::size_t> item;  // From 0, for a step with `for_each`.
  int attempt = 1;
  bool undo = false;
  std::string tool;
  std::optional<std::string> call;
  WorkStatus status = WorkStatus::ready;
  std::optional<std::string> reason;
  std::optional<std::string> until;  // Its next timer.
};
BOOST_DESCRIBE_STRUCT(Activity, (), (step, item, attempt, undo, tool, call, status, reason, until))

[[nodiscard]] std::vector<Activity> activity_of(const Session& session);

struct ItemsView {
  std::size_t total = 0;
  std::size_t done = 0;  // These include the undone.
  std::size_t skipped = 0;
  std::size_t failed = 0;  // Those that were passed over, and those that wait for another try.
  std::size_t undone = 0;
  bool operator==(const ItemsView&) const = default;
};
BOOST_DESCRIBE_STRUCT(ItemsView, (), (total, done, skipped, failed, undone))

struct StepView {
  std::string id;
  std::string goal;
  std::vector<std::string> needs;
  bool done = false;  // The steps that need it can go on, so a skipped one is done too.
  std::optional<std::string> result;
  WorkStatus status = WorkStatus::blocked;
  std::size_t attempts = 0;
  std::optional<ItemsView> items;  // Once a step with `for_each` has its list.
  bool operator==(const StepView&) const = default;
};
BOOST_DESCRIBE_STRUCT(StepView, (), (id, goal, needs, done, result, status, attempts, items))

[[nodiscard]] StepView step_view(const Step& step, const Session& session);

// `session` is a state of `log`, which is read only if old steps have left the state.
[[nodiscard]] std::vector<StepView> step_views(const Log& log, const Session& session);

}  // namespace perdure
