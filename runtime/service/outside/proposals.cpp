#include "runtime/service/outside/proposals.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "runtime/agent/agent_file.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/service/types/json_form.hpp"
#include "runtime/sessions/workspace.hpp"
#include "state/definition/waits.hpp"
#include "support/error_codes.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Each decision and each snapshot goes through all of them.
constexpr std::size_t max_open_calls = 1000;

WantedCall wait_with(const std::string& key, std::string_view tool, const Json& arguments) {
  return {key, *find_callable({}, tool), serialize(arguments)};
}

// A program's session has no files, so its subagent works in place or not at all.
std::string workspace_for(const Input& input, const Definition& definition, const Session& parent) {
  Session alone;
  alone.config.agent = definition.agent;
  alone.config.workspace = choose_workspace(input, definition, parent.work.user);
  alone.work.user = parent.work.user;
  if (alone.config.workspace.user.empty() && is_kept_apart(alone)) {
    throw bad_input(
        fmt::format("{} needs a copy of its workspace, which a program cannot give it; set "
                    "share_workspace, or put {{{{user}}}} in the workspace's path",
                    definition.agent.name));
  }
  create_workspace(alone.config.workspace);
  return alone.config.workspace.path;
}

std::string identity_of_call(const Tool& tool, const std::string& arguments) {
  const Json value = parse_stored_json(arguments);
  return canonical(is_wait_tool(&tool) ? value["name"] : value);
}

bool is_declared(const Agent& agent, const WantedCall& wanted) {
  const Tool* known = find_callable(agent, wanted.tool.name);
  const Subagent* subagent = find_subagent(agent, wanted.tool.name);
  return known != nullptr && *known == wanted.tool &&
         (subagent == nullptr || *subagent == wanted.subagent);
}

// The rules of a call that is under way must not change beneath it.
AgentSet declaration(const Session& session, const WantedCall& wanted) {
  const std::string& name = wanted.tool.name;
  const auto is_in_use = [&](const Call& call) {
    return call.tool == name && (!call.is_unasked || is_running(call) || is_wait(session, call));
  };
  if (is_wait_tool(&wanted.tool) || std::ranges::any_of(session.calls.open, is_in_use)) {
    throw bad_input(fmt::format("this session is using another tool named {}", name));
  }
  Agent agent = session.config.agent;
  std::erase_if(agent.tools, [&](const Tool& tool) { return tool.name == name; });
  std::erase_if(agent.subagents, [&](const Subagent& other) { return other.tool == name; });
  if (agent.tools.size() >= max_request_tools) {
    throw bad_input(
        fmt::format("a session can call at most {} different tools", max_request_tools));
  }
  agent.tools.insert(std::ranges::upper_bound(agent.tools, name, {}, &Tool::name), wanted.tool);
  if (wanted.subagent) {
    agent.subagents.push_back(*wanted.subagent);
  }
  Variables given = session.work.variables;
  std::erase_if(given, [](const Variable& variable) { return !variable.given; });
  Variables scope_values = scope_values_for(agent, given);
  return {.agent = std::move(agent), .scope_values = std::move(scope_values)};
}

bool may_have_acted(const Call& call) {
  return is_running(call) || call.state == CallState::interrupted || call.may_have_happened ||
         call.settled_result || awaits_subagent(call);
}

void refuse_if_under_way(const Session& session, const StopRequest& request) {
  const std::vector<Call>& open = session.calls.open;
  const auto not_yet = [](const std::string& key) {
    return Error(Error::Kind::owned,
                 fmt::format("the call under the key '{}' is under way, or has news", key));
  };
  for (const Call& call : open) {
    if (is_running(call) || (call.state != CallState::waiting && !lacks_program(session, call))) {
      throw not_yet(call.step);
    }
  }
  for (const std::string& key : request.awaited) {
    const auto call = std::ranges::find(open, key, &Call::step);
    if (call == open.end() ? std::ranges::count(session.calls.in_doubt, key, &Call::step) == 0
                           : call->state != CallState::waiting) {
      throw not_yet(key);
    }
  }
}

// What it has left open is over, and doubt about that is not hidden.
std::vector<Event> events_to_return(const Session& session, const std::string& output) {
  std::vector<Event> events;
  bool is_sure = session.calls.in_doubt.empty();
  for (const Call& call : session.calls.open) {
    const bool is_unknown = may_have_acted(call) && call.effect != Effect::none;
    is_sure = is_sure && !is_unknown;
    events.emplace_back(ProgramAsked{call.id, true});
    events.emplace_back(
        CallFinished{.call = call.id,
                     .outcome = is_unknown ? Outcome::unknown : Outcome::not_run,
                     .output = fmt::format("{}\nits program ended without asking for it again",
                                           is_unknown ? unknown_outcome : "Not run:"),
                     .step = call.step});
  }
  events.emplace_back(ProgramReturned{output});
  events.emplace_back(is_sure ? Stopped{Status::done}
                              : Stopped{Status::waiting, StopCause::in_doubt});
  return events;
}

}  // namespace

WantedCall call_of_sleep(const std::string& key, double seconds) {
  return wait_with(key, sleep_tool, Json::Object{{"seconds", to_json(seconds)}});
}

WantedCall call_of_wait(const std::string& key, const std::string& name,
                        std::optional<double> deadline) {
  throw_if_refused(check_event_name(name));
  Json arguments = Json::Object{{"name", name}};
  if (deadline) {
    arguments.set("seconds", to_json(*deadline));
  }
  return wait_with(key, event_tool, arguments);
}

// The key is an argument, so that the ledger tells two runs apart and lets them go side by side.
WantedCall call_of_agent(const Requester& who, const std::string& id, const std::string& key,
                         const Settings& settings, const std::string& task) {
  const Session parent = load_state(find_session(who.storage, id));
  const Input input = input_of(who, id, settings);
  if (input.agent_file.empty()) {
    throw bad_input(settings.agent + " is a program, and no agent", ErrorCode::no_such_agent);
  }
  Variables known = parent.work.variables;
  assign(known, {{"task", R"("")"}});
  Definition child = read_definition(input, known);
  inherit_variables(child, parent.work.variables);
  child.workspace = workspace_for(input, child, parent);
  const Tool tool{.name = settings.agent,
                  .parameters = R"({"type":"object"})",
                  .kind = ToolKind::agent,
                  .effect = only_reads(child.agent) ? Effect::none : Effect::once,
                  .key = {"run"}};
  return {key, tool, serialize(Json::Object{{"task", checked_text(task, "a task")}, {"run", key}}),
          Subagent{tool.name, 100, std::move(child)}};
}

void require_match(const std::string& id, const ProgramCalled& made, const WantedCall& wanted) {
  if (made.tool != wanted.tool.name || identity_of_call(wanted.tool, made.arguments) !=
                                           identity_of_call(wanted.tool, wanted.arguments)) {
    throw bad_input(
        fmt::format("the program no longer matches its record: under the key '{}' it called {} {}, "
                    "and now calls {} {}",
                    wanted.key, made.tool, brief(made.arguments, 300), wanted.tool.name,
                    brief(wanted.arguments, 300)),
        ErrorCode::call_mismatch, {{"session", id}, {"call", made.call}, {"key", wanted.key}});
  }
}

std::vector<Event> events_to_begin(const Session& session, const WantedCall& wanted,
                                   const std::string& open) {
  std::vector<Event> events;
  if (!is_declared(session.config.agent, wanted)) {
    events.emplace_back(declaration(session, wanted));
    throw_if_refused(validate_event(session, events.back()));
  }
  if (!open.empty()) {
    events.emplace_back(ProgramAsked{open});
  } else if (session.calls.open.size() < max_open_calls) {
    events.emplace_back(
        ProgramCalled{wanted.key, next_call_id(session), wanted.tool.name, wanted.arguments});
    throw_if_refused(validate_event(session, events.back()));
  } else {
    throw bad_input(fmt::format("a program can have at most {} calls open", max_open_calls));
  }
  return events;
}

std::vector<Event> events_to_drop(const Session& session, const Call& call) {
  std::vector<Event> events = {ProgramAsked{call.id, true}};
  // The outcome of a review needs its call.
  const Tool* tool = find_tool(session.config.agent, call.tool);
  const bool is_in_review =
      call.state == CallState::proposed && tool != nullptr && tool->reviewed && !call.review;
  if (!may_have_acted(call) && !is_in_review) {
    std::ranges::move(
        finish(session, call, Outcome::not_run, "Not run: its program no longer wanted it."),
        std::back_inserter(events));
  }
  return events;
}

std::vector<Event> events_to_stop(const Session& session, const StopRequest& request) {
  refuse_if_under_way(session, request);
  const std::string output = checked_text(request.output, "the output");
  if (request.status == ProgramEnding::done) {
    return events_to_return(session, output);
  }
  if (request.status == ProgramEnding::failed) {
    return {Stopped{Status::failed, StopCause::none, brief(output, 4000)}};
  }
  if (!session.calls.in_doubt.empty()) {
    return {Stopped{Status::waiting, StopCause::steps_stuck}};
  }
  return std::ranges::count(session.calls.open, CallState::waiting, &Call::state) > 0
             ? stop_for_calls(session).events
             : std::vector<Event>{Stopped{Status::waiting, StopCause::program}};
}

}  // namespace perdure
