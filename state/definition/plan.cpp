#include "state/definition/plan.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include <fmt/format.h>

#include "state/definition/template.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t recent_done_steps = 20;

using Needs = std::map<std::string_view, const std::vector<std::string>*>;

// Depth first. On finding a cycle, leaves `path` ending in it and returns true.
bool leads_to_cycle(std::string_view id, const Needs& needs, std::set<std::string_view>& cleared,
                    std::vector<std::string>& path) {
  const auto found = needs.find(id);
  if (found == needs.end() || cleared.contains(id)) {
    return false;
  }
  if (const auto start = std::ranges::find(path, id); start != path.end()) {
    path.erase(path.begin(), start);
    path.emplace_back(id);
    return true;
  }
  path.emplace_back(id);
  for (const std::string& need : *found->second) {
    if (leads_to_cycle(need, needs, cleared, path)) {
      return true;
    }
  }
  path.pop_back();
  cleared.insert(id);
  return false;
}

// The reader of agent files makes only sound ones; this is for those that come in bundles.
bool is_well_formed(const Step& step) {
  const auto is_json = [](const std::string& text) { return parse_json(text).has_value(); };
  return step.at_once > 0 && (step.for_each.empty() || is_json(step.for_each)) &&
         (step.tool.empty() || step.arguments.empty() || is_json(step.arguments)) &&
         (step.undo.tool.empty() ? step.undo.arguments.empty() : is_json(step.undo.arguments)) &&
         (!step.when || (is_json(step.when->value) && is_json(step.when->schema)));
}

Refusal check_step(const Plan& plan, const Step& step, const Needs& open) {
  if (trim(step.id).empty() || step.id.size() > 200) {
    return "a step's id must have 1 to 200 bytes";
  }
  if (is_done(plan, step.id)) {
    return fmt::format("step '{}' is already done; give new work a new id", step.id);
  }
  if (!is_well_formed(step)) {
    return fmt::format("step '{}' is malformed", step.id);
  }
  if (const Step* known = find_step(plan, step.id);
      known != nullptr && known->progress.tally.done > 0 &&
      (known->for_each != step.for_each || (!known->undo.tool.empty() && step.undo.tool.empty()))) {
    return fmt::format("step '{}' is partly done, so it has to keep its for_each and have its undo",
                       step.id);
  }
  if (step.needs.size() > max_open_steps) {
    return fmt::format("a step needs at most {} others", max_open_steps);
  }
  for (const std::string& need : step.needs) {
    if (!open.contains(need) && !is_done(plan, need)) {
      std::vector<std::string> known;
      for (const auto& entry : open) {
        known.emplace_back(entry.first);
      }
      std::erase(known, step.id);
      return fmt::format("step '{}' needs the unknown step '{}'{}", step.id, brief(need, 200),
                         did_you_mean(need, known));
    }
  }
  return {};
}

// Finds the open steps by their ids. Every turn asks that for every need, and most steps need the
// one before them, so the others are hashed only when the plan turns out to be of another kind.
class OpenSteps {
 public:
  OpenSteps(const Plan& plan, const Step* completed) : plan_(&plan), completed_(completed) {}

  [[nodiscard]] bool has(const Step& step) const { return is_open(step) && &step != completed_; }

  // For a need of the plan's step `of`.
  [[nodiscard]] bool has(std::string_view id, const Step& of) {
    if (&of != plan_->steps.data() && std::prev(&of)->id == id) {
      return has(*std::prev(&of));
    }
    if (ids_.empty()) {
      for (const Step& step : plan_->steps) {
        if (has(step)) {
          ids_.emplace(step.id);
        }
      }
    }
    return ids_.contains(id);
  }

 private:
  const Plan* plan_;
  const Step* completed_;
  std::unordered_set<std::string_view> ids_;
};

void retire_old_steps(Plan& plan) {
  std::set<Seq, std::greater<>> done;
  for (const Step& step : plan.steps) {
    if (!is_open(step)) {
      done.insert(step.done_at);
    }
  }
  if (done.size() <= recent_done_steps) {
    return;
  }
  const Seq newest_to_go = *std::next(done.begin(), recent_done_steps);
  const std::vector<std::string_view> needed = needed_results(plan);
  std::set<Seq> going;
  for (const Step& step : plan.steps) {
    if (!is_open(step) && step.done_at <= newest_to_go &&
        !std::ranges::binary_search(needed, step.id) && step.undo.tool.empty() &&
        &step != &plan.steps.back()) {  // The last step's result is a workflow's answer.
      plan.retired.push_back({step.id, step.done_at, step.progress.tally});
      going.insert(step.done_at);
    }
  }
  std::erase_if(plan.steps, [&](const Step& step) { return going.contains(step.done_at); });
}

}  // namespace

const Step* find_step(const Plan& plan, std::string_view id) {
  const auto found = std::ranges::find(plan.steps, id, &Step::id);
  return found == plan.steps.end() ? nullptr : &*found;
}

Step* find_step(Plan& plan, std::string_view id) {
  return const_cast<Step*>(find_step(std::as_const(plan), id));
}

bool is_done(const Plan& plan, std::string_view id) {
  const Step* step = find_step(plan, id);
  return step != nullptr
             ? !is_open(*step)
             : std::ranges::find(plan.retired, id, &RetiredStep::id) != plan.retired.end();
}

bool has_open_steps(const Plan& plan) { return std::ranges::any_of(plan.steps, is_open); }

std::vector<std::string> open_step_ids(const Plan& plan) {
  std::vector<std::string> ids;
  for (const Step& step : plan.steps) {
    if (is_open(step)) {
      ids.push_back(step.id);
    }
  }
  return ids;
}

std::string goal_text(const Step& step, const Variables& variables) {
  return step.from_file ? expand(step.goal, variables).text : step.goal;
}

std::vector<const Step*> ready_steps(const Plan& plan, const Step* completed) {
  OpenSteps open(plan, completed);
  std::vector<const Step*> ready;
  for (const Step& step : plan.steps) {
    const auto blocks = [&](const std::string& need) { return open.has(need, step); };
    if (open.has(step) && std::ranges::none_of(step.needs, blocks)) {
      ready.push_back(&step);
    }
  }
  return ready;
}

std::vector<std::string_view> needed_results(const Plan& plan) {
  OpenSteps open(plan, nullptr);
  std::vector<std::string_view> needed;
  for (const Step& step : plan.steps) {
    if (is_open(step)) {
      std::ranges::copy_if(step.needs, std::back_inserter(needed),
                           [&](const std::string& need) { return !open.has(need, step); });
    }
  }
  std::ranges::sort(needed);
  return needed;
}

Refusal check_steps(const Plan& plan, const std::vector<Step>& steps, std::string* culprit) {
  const auto blame = [&](const std::string& id, Refusal refusal) {
    if (culprit != nullptr) {
      *culprit = id;
    }
    return refusal;
  };
  Needs open;
  for (const Step& step : steps) {
    if (!open.emplace(step.id, &step.needs).second) {
      return blame(step.id, fmt::format("two steps have the id '{}'", brief(step.id, 200)));
    }
  }
  for (const Step& step : plan.steps) {
    if (is_open(step)) {
      open.emplace(step.id, &step.needs);
    }
  }
  if (open.size() > max_open_steps) {
    return fmt::format("a plan holds at most {} open steps", max_open_steps);
  }
  std::set<std::string_view> cleared;
  for (const Step& step : steps) {
    if (Refusal refusal = check_step(plan, step, open)) {
      return blame(step.id, refusal);
    }
    if (std::vector<std::string> path; leads_to_cycle(step.id, open, cleared, path)) {
      return blame(path.front(), "these steps need each other in a cycle: " + join(path, " -> "));
    }
  }
  return {};
}

void add_steps(Plan& plan, const std::vector<Step>& steps, Seq seq) {
  for (Step step : steps) {
    step.planned_at = seq;
    step.progress = {};
    if (Step* known = find_step(plan, step.id)) {
      if (known->progress.tally.done > 0) {
        step.progress = std::move(known->progress);
      }
      *known = step;
    } else {
      plan.steps.push_back(step);
    }
  }
}

void drop_steps(Plan& plan, const std::vector<std::string>& ids) {
  const std::set<std::string_view> dropped(ids.begin(), ids.end());
  std::erase_if(plan.steps,
                [&](const Step& step) { return is_open(step) && dropped.contains(step.id); });
  for (Step& step : plan.steps) {
    std::erase_if(step.needs, [&](const std::string& need) { return dropped.contains(need); });
  }
}

Refusal check_completion(const Plan& plan, std::string_view id) {
  if (is_done(plan, id)) {
    return fmt::format("step '{}' is already done", id);
  }
  const Step* step = find_step(plan, id);
  if (step == nullptr) {
    const std::vector<std::string> open = open_step_ids(plan);
    return fmt::format(
        "there is no step '{}'; {}", brief(id, 200),
        open.empty() ? "no step is open" : "the open steps are: " + join(open, ", "));
  }
  std::vector<std::string> blockers = step->needs;
  std::erase_if(blockers, [&](const std::string& need) { return is_done(plan, need); });
  if (!blockers.empty()) {
    return fmt::format("step '{}' is blocked: it needs {} to be done first", id,
                       join(blockers, ", "));
  }
  return {};
}

void complete(Plan& plan, std::string_view id, std::string result, Seq seq) {
  Step* step = find_step(plan, id);
  PERDURE_CHECK(step != nullptr);
  step->done_at = seq;
  step->result = std::move(result);
  ItemCounts tally = step->progress.tally;
  if (step->for_each.empty() && ended_items(tally) == 0) {
    tally.done = 1;  // By the model.
  }
  step->progress = {.has_begun = step->progress.has_begun, .tally = tally};
  retire_old_steps(plan);
}

}  // namespace perdure
