#pragma once

// A plan: steps that need each other, and the rules for changing it. Call a check_ function before
// the function that makes the change, which takes its input as sound.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/condition.hpp"
#include "state/definition/progress.hpp"
#include "state/definition/seq.hpp"
#include "state/definition/variables.hpp"
#include "support/error.hpp"
#include "support/time.hpp"

namespace perdure {

struct Retry {
  int attempts = 1;
  Milliseconds delay = 0;  // Before the second. It doubles for each after that.
  bool operator==(const Retry&) const = default;
};

struct UndoRule {
  std::string tool;  // Empty for none.
  std::string arguments;
  bool operator==(const UndoRule&) const = default;
};

enum class OnFailure { wait, skip, undo };

struct Step {
  std::string id;
  std::string goal;
  std::vector<std::string> needs;
  std::string tool;  // If set, the step runs without the model, with `arguments`.
  std::string arguments;
  std::string save_as;
  bool from_file = false;  // Its goal and arguments are templates, and the model cannot change it.
  std::optional<Condition> when;
  std::string for_each;  // As JSON: a list, or a string whose placeholder gives one. Or empty.
  int at_once = 1;
  Retry retry;
  UndoRule undo;
  OnFailure on_failure = OnFailure::wait;
  Milliseconds deadline = 0;  // From its first call, or that of each item; 0 for none.

  Seq planned_at = 0;
  Seq done_at = 0;  // 0 while it is open.
  std::string result;
  StepProgress progress;
  bool operator==(const Step&) const = default;
};

// All that is kept of an older done step: enough never to run it again, and to find its result.
struct RetiredStep {
  std::string id;
  Seq done_at = 0;
  ItemCounts tally;
  bool operator==(const RetiredStep&) const = default;
};

struct Plan {
  // In the order planned: the open steps, and the done ones that are needed by those, have an undo
  // or are among the last few.
  std::vector<Step> steps;
  std::vector<RetiredStep> retired;
  bool operator==(const Plan&) const = default;
};

inline constexpr std::size_t max_open_steps = 1000;
inline constexpr std::size_t max_items = 100'000;

[[nodiscard]] inline bool is_open(const Step& step) { return step.done_at == 0; }
[[nodiscard]] const Step* find_step(const Plan& plan, std::string_view id);
[[nodiscard]] Step* find_step(Plan& plan, std::string_view id);
[[nodiscard]] bool is_done(const Plan& plan, std::string_view id);
[[nodiscard]] bool has_open_steps(const Plan& plan);
[[nodiscard]] std::vector<std::string> open_step_ids(const Plan& plan);
[[nodiscard]] std::string goal_text(const Step& step, const Variables& variables);

// The open steps whose needs are all done, or will be once `completed` is.
[[nodiscard]] std::vector<const Step*> ready_steps(const Plan& plan,
                                                   const Step* completed = nullptr);

// The ids of done steps that an open step names among its needs, sorted. They refer to the plan.
[[nodiscard]] std::vector<std::string_view> needed_results(const Plan& plan);

// Refuses repeated ids, changes to done steps, unknown dependencies and cycles. `culprit`, if
// given, receives the id of the step at fault.
[[nodiscard]] Refusal check_steps(const Plan& plan, const std::vector<Step>& steps,
                                  std::string* culprit = nullptr);

// A step with the id of an open one replaces it, and keeps its progress if an item is done.
void add_steps(Plan& plan, const std::vector<Step>& steps, Seq seq = 0);

// Those that are open leave the plan, and no step needs them any more.
void drop_steps(Plan& plan, const std::vector<std::string>& ids);

// Refuses a step that is unknown, done or blocked.
[[nodiscard]] Refusal check_completion(const Plan& plan, std::string_view id);

void complete(Plan& plan, std::string_view id, std::string result, Seq seq);

}  // namespace perdure
