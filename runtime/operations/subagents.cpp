#include "runtime/operations/subagents.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/operations/session_report.hpp"
#include "runtime/operations/starting.hpp"
#include "state/template.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Children that run side by side must not have more together than their parent has left.
Limits child_limits(const Session& parent, const Subagent& subagent) {
  const auto siblings = std::ranges::count_if(parent.calls, [&](const Call& call) {
    return find_subagent(parent.agent, call.tool) != nullptr;
  });
  const double share = subagent.share / 100.0;
  const auto cut = []<class Amount>(Amount own, Amount limit, Amount spent, double part) {
    const auto given =
        static_cast<Amount>(static_cast<double>(limit - std::min(limit, spent)) * part);
    const Amount at_least_one = std::max<Amount>(given, 1);
    if (limit == 0) {
      return own;
    }
    return own == 0 ? at_least_one : std::min(own, at_least_one);
  };
  const double shared = std::min(share, 1.0 / static_cast<double>(siblings));
  const Limits& whole = parent.agent.limits;
  Limits limits = subagent.definition.agent.limits;
  limits.tokens = cut(limits.tokens, whole.tokens, parent.counters.tokens, shared);
  limits.cost = cut(limits.cost, whole.cost, parent.counters.cost, shared);
  limits.time = cut(limits.time, whole.time, parent.counters.time, share);
  return limits;
}

Input child_input(const Place& place, const Session& parent, const Invocation& invocation) {
  const Subagent& subagent = *find_subagent(parent.agent, find_call(parent, invocation.call)->tool);
  Input input{.id = child_id(invocation.session, invocation.call),
              .definition = definition_under(parent.agent, subagent),
              .scope_values = parent.scope_values};
  Agent& agent = input.definition->agent;
  agent.limits = child_limits(parent, subagent);
  if (const std::optional<Log> log = open_log(*place.store, input.id)) {
    const Limits given = load_state(*log).agent.limits;
    agent.limits.tokens = given.tokens;
    agent.limits.cost = given.cost;
    agent.limits.time = given.time;
  }
  const Json task = parse_stored_json(invocation.arguments)["task"];
  input.message = agent.model ? task.text() : "";
  if (!agent.model || std::ranges::count(placeholders_of(*input.definition), "task") > 0) {
    input.variables = {{"task", serialize(task)}};
  }
  return input;
}

// A child knows nothing of the unknown outcomes of those before it, so its parent has to.
ToolResult result_of(const Session& child) {
  using enum ToolResult::Ending;
  const Stopped& standing = child.standing;
  if (standing.status != Status::done && standing.status != Status::cancelled) {
    const auto waiting = standing.limit == Limit::none ? paused : at_limit;
    return {standing.status == Status::failed ? stalled : waiting,
            standing.reason.empty() ? "it was interrupted" : standing.reason};
  }
  const bool cancelled = standing.status == Status::cancelled;
  ToolResult result{cancelled ? failed : succeeded,
                    cancelled ? "Error: a person cancelled the subagent." : answer_of(child).text(),
                    {},
                    child.usage};
  std::vector<std::string> doubts;
  doubts.reserve(child.unknowns.size());
  for (const Unknown& unknown : child.unknowns) {
    doubts.push_back(unknown.tool + " " + brief(unknown.arguments, 200));
  }
  for (const Call& call : child.calls) {
    if (call.effect != Effect::none) {
      doubts.push_back(call.tool + " " + brief(call.arguments, 200));
    }
  }
  std::vector<std::string> made;
  for (const Deed& deed : child.deeds) {
    if (deed.outcome == Outcome::succeeded) {
      made.push_back(deed.summary);
    }
  }
  if (!doubts.empty()) {
    result.output +=
        "\nThese calls of the subagent may or may not have taken effect: " + join(doubts, "; ");
  }
  // Another call would start a new child, so whoever allows that has to know.
  const bool has_acted = !made.empty() || child.older_deeds > 0;
  if (has_acted && (cancelled || !doubts.empty())) {
    result.output +=
        "\nAnother try would repeat its calls that did take effect, the latest being: " +
        join(made, "; ");
  }
  result.ending = !doubts.empty() || (cancelled && has_acted) ? in_doubt : result.ending;
  return result;
}

}  // namespace

struct Subagents::Child {
  std::optional<Journal> journal;
  std::unique_ptr<Run> run;
  Handle refusal;
};

Handle Subagents::run(const Invocation& invocation, std::function<void(ToolResult)> done) {
  const Session& parent = parent_->session();
  auto child = std::make_shared<Child>();
  const auto on_stop = [&journal = child->journal,
                        done = std::move(done)](const std::exception_ptr& failure) {
    done(failure ? ToolResult{ToolResult::Ending::stalled, message_of(failure)}
                 : result_of(journal->session()));
  };
  try {
    const Input input = child_input(*host_->place, parent, invocation);
    child->journal.emplace(open_child(*host_->place, input, {parent.workspace.path},
                                      !find_call(parent, invocation.call)->gated));
    const Observer& observer = options_->observer;
    RunOptions options{.observer = observer.for_child ? observer.for_child(input.id) : Observer(),
                       .parent = &options_->toolbox->site,
                       .record_files = record_files_};
    child->run = start_run(*host_, *child->journal, std::move(options), on_stop);
  } catch (const Error&) {
    child->refusal =
        host_->loop.after(0, [on_stop, failure = std::current_exception()] { on_stop(failure); });
  }
  std::erase_if(children_, [](const auto& other) { return other.expired(); });
  children_.push_back(child);
  return child;
}

void Subagents::nudge() {
  for (const auto& child : children_) {
    if (const auto live = child.lock(); live && live->run) {
      live->run->nudge();
    }
  }
}

void Subagents::wind_down() {
  for (const auto& child : children_) {
    if (const auto live = child.lock(); live && live->run) {
      live->run->wind_down();
    }
  }
}

}  // namespace perdure
