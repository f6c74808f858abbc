#include "runtime/sessions/agent_change.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/reader.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/sessions/session_state.hpp"
#include "state/definition/waits.hpp"
#include "state/ledger.hpp"
#include "support/error_codes.hpp"
#include "support/text.hpp"
#include "tools/mcp/catalog.hpp"

namespace perdure {
namespace {

Error refusal(const std::string& reason) {
  return bad_input(
      fmt::format(
          "cannot change the agent yet: {}. Keep what it needs in the file until that is finished",
          reason),
      ErrorCode::agent_in_use);
}

void check_call(const Session& session, const Call& call, const Agent& agent) {
  const Tool* before = find_tool(session.config.agent, call.tool);
  if (call.origin == Origin::program) {
    return;  // Its program declares the tool again when it asks for the call.
  }
  if (before == nullptr || (call.veto != Veto::none && call.state == CallState::proposed)) {
    return;  // It will not run.
  }
  if (before->kind == ToolKind::runtime && is_among(call.tool, {search_tool, relay_tool})) {
    return;  // They come and go with the offer, and the model is told if one has gone.
  }
  const Tool* after = find_tool(agent, call.tool);
  if (after == nullptr) {
    throw refusal(fmt::format("call {} is open, and its tool {} is gone", call.id, call.tool));
  }
  // A call that never fitted is refused when its turn comes, whatever its tool has become.
  if (const Refusal misfit = check_arguments(*after, call.arguments);
      misfit && !check_arguments(*before, call.arguments)) {
    throw refusal(fmt::format("call {} is open, and no longer fits the parameters of {} ({})",
                              call.id, call.tool, *misfit));
  }
}

// A step that stays in the plan must still be possible.
void check_kept_step(const Session& session, const Step& step, const Agent& agent) {
  if (!step.tool.empty() && !is_trusted(session)) {
    throw refusal(
        fmt::format("step '{}' came with the bundle and would run {}, but the file does "
                    "not have it",
                    step.id, step.tool));
  }
  const std::string& needed = step.tool.empty() ? "complete_step" : step.tool;
  if (find_callable(agent, needed) == nullptr || (step.tool.empty() && !agent.model)) {
    throw refusal(fmt::format("step '{}' is open, and its tool {} is gone", step.id, needed));
  }
}

// The session keeps only the ids of older steps, so their calls come from its past.
std::vector<Step> done_steps(const FamilyPast& past, const std::string& id,
                             const Session& session) {
  std::map<std::string, Step> planned;
  if (!session.work.plan.retired.empty()) {
    for (const Step& step : past.planned(id)) {
      planned[step.id] = step;
    }
  }
  std::vector<Step> steps = session.work.plan.steps;
  std::erase_if(steps, is_open);
  for (const RetiredStep& step : session.work.plan.retired) {
    steps.push_back(planned[step.id]);
  }
  return steps;
}

// `gone` has the done steps that the new definition lacks.
void check_new_step(const Step& step, const std::vector<Step>& gone, const Agent& agent) {
  const Tool* tool = find_tool(agent, step.tool);
  for (const Step& done : gone) {
    // A tool that is gone too may have been renamed with its step.
    const bool is_same_tool = done.tool == step.tool ||
                              (!done.tool.empty() && find_callable(agent, done.tool) == nullptr);
    if (tool != nullptr && tool->effect != Effect::none && is_same_tool &&
        done.for_each == step.for_each &&
        fingerprint_of(tool, done.arguments) == fingerprint_of(tool, step.arguments)) {
      throw bad_input(
          fmt::format("step '{0}' would repeat the call of '{1}', which is done. If it was "
                      "renamed, name it '{1}' again; to make the call twice, keep both in the file",
                      step.id, done.id));
    }
  }
}

// A failure is no change: to plan the step again would give it another try.
bool is_unchanged(const Step& known, Step step) {
  step.planned_at = known.planned_at;
  step.progress = known.progress;
  return known == step;
}

bool is_under_way(const Session& session, const std::string& step) {
  return has_live_call(session, step) ||
         std::ranges::count(session.calls.in_doubt, step, &Call::step) > 0;
}

}  // namespace

FamilyPast past_in_store(const Journal& journal) {
  return {[&journal](const std::string& id) {
            const std::optional<Log> log = open_log(journal.store(), id);
            return log ? std::optional(current_state(*log)) : std::nullopt;
          },
          [&journal](const std::string& id) {
            const Log log =
                id == journal.id() ? stored_past(journal) : open_log(journal.store(), id).value();
            std::vector<Step> planned;
            const auto note = [&](const Entry& entry, std::size_t) {
              const std::vector<Step>& steps = std::get<StepsPlanned>(entry.event).steps;
              planned.insert(planned.end(), steps.begin(), steps.end());
              return true;
            };
            scan(log, {1, log.head.seq}, note, {StepsPlanned::type});
            return planned;
          }};
}

StepsPlanned steps_after_change(const FamilyPast& past, const std::string& id,
                                const Session& session, const Definition& definition) {
  if (session.config.agent.model && !definition.agent.model) {
    throw refusal("the session has a conversation, and the file has no [model]");
  }
  for (const Call& call : session.calls.open) {
    check_call(session, call, definition.agent);
  }
  StepsPlanned change;
  for (const Step& step : session.work.plan.steps) {
    if (!is_open(step) || std::ranges::count(definition.steps, step.id, &Step::id) > 0) {
      continue;
    }
    // A step that was renamed must not run under both names.
    if (!step.from_file || definition.steps.empty()) {
      check_kept_step(session, step, definition.agent);
    } else if (is_under_way(session, step.id)) {
      throw refusal(fmt::format("step '{}' is gone while its call is unsettled", step.id));
    } else if (step.progress.tally.done > 0) {
      throw refusal(fmt::format("step '{}' is gone, and is partly done", step.id));
    } else {
      change.dropped.push_back(step.id);
    }
  }
  std::vector<Step> gone = done_steps(past, id, session);
  std::erase_if(gone, [&](const Step& done) {
    return std::ranges::count(definition.steps, done.id, &Step::id) > 0;
  });
  for (const Step& step : definition.steps) {
    const Step* known = find_step(session.work.plan, step.id);
    if (is_done(session.work.plan, step.id) || (known != nullptr && is_unchanged(*known, step))) {
      continue;
    }
    if (is_under_way(session, step.id)) {
      throw refusal(fmt::format("step '{}' has changed while its call is unsettled", step.id));
    }
    if (known == nullptr) {
      check_new_step(step, gone, definition.agent);
    }
    change.steps.push_back(step);
  }
  if (const Refusal misfit = check_steps(session.work.plan, change.steps)) {
    throw refusal(*misfit);
  }
  change.last = change == StepsPlanned() ? "" : definition.steps.back().id;
  return change;
}

void keep_listed_tools(Agent& agent, const Session& session) {
  const Agent& before = session.config.agent;
  std::vector<Tool> listed;
  for (const Tool& tool : before.tools) {
    const McpServer* server = find_server(agent, tool.server);
    if (tool.kind != ToolKind::mcp || server == nullptr || find_tool(agent, tool.name) != nullptr) {
      continue;
    }
    std::optional<Tool> kept;
    if (is_trusted(session)) {
      kept =
          std::ranges::count(before.servers, *server) > 0 ? tool : under_new_rules(*server, tool);
    } else if (std::ranges::count(session.calls.open, tool.name, &Call::tool) > 0) {
      kept = without_trust(*server, tool);
    }
    if (kept) {
      listed.push_back(std::move(*kept));
    }
  }
  std::ranges::move(listed, std::back_inserter(agent.tools));
  if (is_trusted(session)) {
    agent.offer = before.offer;
  }
  std::ranges::sort(agent.tools, {}, &Tool::name);
}

void check_open_subagents(const FamilyPast& past, const std::string& id, const Session& session,
                          const Agent& agent) {
  for (const Call& call : session.calls.open) {
    const Subagent* subagent = find_subagent(agent, call.tool);
    const std::string below = child_id(id, call.id);
    const std::optional<Session> child = subagent == nullptr ? std::nullopt : past.subagent(below);
    if (!child) {
      continue;
    }
    Definition definition = definition_under(agent, *subagent);
    keep_listed_tools(definition.agent, *child);
    static_cast<void>(steps_after_change(past, below, *child, definition));
    check_open_subagents(past, below, *child, definition.agent);
  }
}

}  // namespace perdure
