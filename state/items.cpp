#include "state/items.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "state/definition/waits.hpp"
#include "support/json.hpp"

namespace perdure {

std::optional<Setback> next_item(const Step& step) {
  const StepProgress& progress = step.progress;
  const auto due = std::ranges::find(progress.setbacks, false, &Setback::is_stuck);
  if (due != progress.setbacks.end()) {
    return *due;
  }
  return progress.next < progress.tally.items ? std::optional(Setback{progress.next})
                                              : std::nullopt;
}

Variables local_values(const Step& step, std::size_t item) {
  Variables local = step.progress.values;
  if (has_list(step)) {
    local.push_back({"item", step.progress.items.at(item)});
  }
  return local;
}

Variable variable_from_result(std::string name, const Step& step, const std::string& result) {
  return step.tool == event_tool && parse_json(result)
             ? Variable{std::move(name), result}
             : variable_from_output(std::move(name), result);
}

std::string result_of(const Step& step) {
  const Pages<std::string>& pages = step.progress.results;
  const auto result = [&](std::size_t item) -> std::string_view {
    if (item / items_per_page < pages.size() &&
        item % items_per_page < pages[item / items_per_page].size()) {
      return pages[item / items_per_page][item % items_per_page];
    }
    return {};
  };
  if (!has_list(step)) {
    return std::string(result(0));
  }
  std::string list = "[";
  for (std::size_t item = 0; item < step.progress.tally.items; ++item) {
    list.append(item > 0 ? "," : "").append(result(item).empty() ? "null" : result(item));
  }
  return list + ']';
}

const Undo* next_undo(const Work& work) {
  return work.undoing.stack.empty() ? nullptr : &work.undoing.stack.back().back();
}

bool has_undo(const Session& session, const Call& call) {
  const Step* step = find_step(session.work.plan, call.step);
  return call.origin == Origin::step && step != nullptr && has_undo(*step);
}

}  // namespace perdure
