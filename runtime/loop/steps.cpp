#include "runtime/loop/steps.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "runtime/loop/calls.hpp"
#include "runtime/loop/items.hpp"
#include "state/definition/path.hpp"
#include "support/json.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A model that names a variable of the caller's is told, unless it only repeats the value.
Refusal check_changes(const Session& session, const Variables& changes) {
  for (const Variable& change : changes) {
    if (is_given(session.work, change.name) &&
        find_variable(session.work.variables, change.name)->value != change.value) {
      return fmt::format("the variable '{}' was given by the caller, and cannot be changed",
                         change.name);
    }
    if (const Variable* whole = variable_of(change.name, session.work.variables);
        whole != nullptr && whole->given && whole->name != change.name) {
      return fmt::format("'{}' would hide a part of '{}', which was given by the caller",
                         change.name, whole->name);
    }
  }
  return check_assignment(session.work.variables, changes);
}

// With no changes, `text` says why the call is refused.
struct Answer {
  std::string text;
  std::vector<Event> changes;
};

Variables variables_in(const Json& arguments) {
  Variables variables;
  for (const auto& [name, value] : arguments["variables"].members()) {
    variables.push_back({name, serialize(value)});
  }
  return variables;
}

// A plan has no cycle, so a step is ready while any is open.
std::string outlook(const std::vector<const Step*>& next) {
  if (next.empty()) {
    return "No step is open.";
  }
  std::vector<std::string> ready;
  ready.reserve(next.size());
  for (const Step* step : next) {
    ready.push_back(step->id + (step->tool.empty() ? "" : " (runs by itself)") +
                    (step->when && !step->progress.has_begun ? " (if its condition holds)" : ""));
  }
  return fmt::format("Ready: {}.", brief(join(ready, ", "), 1000));
}

Answer plan_steps(const Session& session, const Json& arguments) {
  std::vector<Step> steps;
  for (const Json& item : arguments["steps"].items()) {
    Step step{
        .id = item["id"].text(), .goal = item["goal"].text(), .needs = texts_in(item["needs"])};
    if (const Step* known = find_step(session.work.plan, step.id);
        known != nullptr && known->from_file) {
      return {fmt::format("step '{}' is already in the plan, and cannot be changed", step.id)};
    }
    steps.push_back(std::move(step));
  }
  if (const Refusal refusal = check_steps(session.work.plan, steps)) {
    return {*refusal};
  }
  Plan after = session.work.plan;
  add_steps(after, steps);
  return {"Planned. " + outlook(ready_steps(after)), {StepsPlanned{std::move(steps)}}};
}

Answer complete_step(const Session& session, const Json& arguments) {
  const std::string& id = arguments["id"].text();
  if (const Refusal refusal = check_completion(session.work.plan, id)) {
    return {*refusal};
  }
  const Step& step = *find_step(session.work.plan, id);
  if (!step.tool.empty()) {
    return {fmt::format("step '{}' runs by itself; it is done when its tool has run", id)};
  }
  if (step.when && !step.progress.has_begun) {
    return {fmt::format("step '{}' may be skipped; see first whether it is still open", id)};
  }
  Variables changes = variables_in(arguments);
  if (!step.save_as.empty() && find_variable(changes, step.save_as) == nullptr &&
      !is_given(session.work, step.save_as)) {
    changes.push_back(variable_from_output(step.save_as, arguments["result"].text()));
  }
  if (const Refusal refusal = check_changes(session, changes)) {
    return {*refusal};
  }

  const std::vector<const Step*> ready = ready_steps(session.work.plan, &step);
  Variables known = session.work.variables;
  assign(known, changes);
  for (const Step* next : ready) {
    if (const auto name = lacking_variable(*next, known)) {
      return {
          fmt::format("step '{}' comes next and needs the variable '{}'; complete '{}' again "
                      "with that in `variables`",
                      next->id, *name, id)};
    }
  }
  const bool ahead = session.work.worked_ahead && !ready.empty();
  Answer answer{fmt::format(
      "Step '{}' is done. {}{}", id, outlook(ready),
      ahead ? " If you have done a step's work already, do not repeat it: call complete_step."
            : "")};
  if (!changes.empty()) {
    answer.changes.emplace_back(VariablesSet{std::move(changes), Setter::run});
  }
  answer.changes.emplace_back(StepCompleted{id, arguments["result"].text()});
  return answer;
}

Answer set_variables(const Session& session, const Json& arguments) {
  Variables variables = variables_in(arguments);
  if (const Refusal refusal = check_changes(session, variables)) {
    return {*refusal};
  }
  return {"Set.", {VariablesSet{std::move(variables), Setter::run}}};
}

// The result repeats the text, which is how the next request carries it word for word.
Answer pin(const Session& session, const Json& arguments) {
  const Pinned pinned{arguments["text"].text(), Pinner::model};
  const std::string& replaced = arguments["replaces"].text();
  if (!replaced.empty() &&
      std::ranges::count(session.work.pins, Pinned{replaced, Pinner::model}) == 0) {
    return {"`replaces` must be the exact text of a pin that you made"};
  }
  const bool only_removes = !replaced.empty() && trim(pinned.text).empty();
  Session without{.work = {.pins = session.work.pins}};
  std::erase(without.work.pins, Pinned{replaced, Pinner::model});
  if (const Refusal refusal = only_removes ? Refusal() : validate_event(without, pinned)) {
    return {*refusal};
  }
  Answer answer{only_removes ? "Unpinned." : "Pinned: " + pinned.text};
  if (!replaced.empty()) {
    answer.changes.emplace_back(Unpinned{replaced});
  }
  if (!only_removes) {
    answer.changes.emplace_back(pinned);
  }
  return answer;
}

// The note's id is the session's and the event's, and a session does not know its own.
Answer remember(const Session& session, const Json& arguments) {
  const Remembered note{written_scope(session), arguments["text"].text(),
                        texts_in(arguments["tags"]), texts_in(arguments["replaces"])};
  if (const Refusal refusal = validate_event(session, note)) {
    return {*refusal};
  }
  if (holds_private_key(note.text)) {
    return {"a note must not hold a private key"};
  }
  return {fmt::format("Remembered, with the id #{}.", session.seq + 1), {note}};
}

const auto& handlers() {
  static const std::map<std::string, decltype(&pin)> by_name = {{"plan_steps", plan_steps},
                                                                {"complete_step", complete_step},
                                                                {"set_variables", set_variables},
                                                                {"pin", pin},
                                                                {"remember", remember}};
  return by_name;
}

}  // namespace

bool is_plan_tool(const Tool& tool) {
  return tool.kind == ToolKind::runtime && handlers().contains(tool.name);
}

std::vector<Event> answer_plan_tool(const Session& session, const Call& call) {
  Answer answer = handlers().at(call.tool)(session, parse_stored_json(call.arguments));
  if (answer.changes.empty()) {
    return finish(session, call, Outcome::failed, "Error: " + answer.text);
  }
  answer.changes.emplace_back(
      CallFinished{call.id, Outcome::succeeded, answer.text, answer.text.size()});
  return answer.changes;
}

}  // namespace perdure
