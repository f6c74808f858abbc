#include "runtime/service/views/session_report.hpp"

#include <map>

#include <fmt/core.h>

#include "runtime/loop/answer.hpp"
#include "runtime/loop/reasons.hpp"
#include "runtime/service/views/agent_review.hpp"
#include "runtime/service/views/session_list.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure {
namespace {

// The session keeps little of old done steps, so those come from the log.
std::vector<Step> all_steps(const Log& log, const Session& session) {
  if (session.work.plan.retired.empty()) {
    return session.work.plan.steps;
  }
  std::vector<Step> steps;
  std::map<std::string, std::size_t> places;
  const auto note = [&](const Entry& entry, std::size_t) {
    if (const auto* completed = std::get_if<StepCompleted>(&entry.event)) {
      Step& step = steps.at(places.at(completed->id));
      step.done_at = entry.seq;
      step.result = completed->result;
      return true;
    }
    for (const Step& step : std::get<StepsPlanned>(entry.event).steps) {
      const std::size_t place = places.try_emplace(step.id, steps.size()).first->second;
      steps.resize(places.size());
      steps[place] = step;
    }
    return true;
  };
  scan(log, {1, session.seq}, note, {StepsPlanned::type, StepCompleted::type});
  // The open steps are as the plan has them now: it may have dropped some.
  std::erase_if(steps, [&](const Step& step) {
    return is_open(step) && find_step(session.work.plan, step.id) == nullptr;
  });
  return steps;
}

Json steps_report(const Log& log, const Session& session) {
  Json::Array steps;
  for (const Step& step : all_steps(log, session)) {
    steps.emplace_back(Json::Object{{"id", step.id},
                                    {"goal", goal_text(step, session.work.variables)},
                                    {"needs", array_of(step.needs)},
                                    {"done", !is_open(step)},
                                    {"result", is_open(step) ? Json() : Json(step.result)}});
  }
  return steps;
}

Json variables_report(const Variables& variables) {
  Json::Object values;
  for (const Variable& variable : variables) {
    values.push_back({variable.name, parse_stored_json(variable.value)});
  }
  return values;
}

Json pins_report(const std::vector<Pinned>& pins) {
  Json::Array texts;
  for (const Pinned& pin : pins) {
    texts.emplace_back(pin.text);
  }
  return texts;
}

Json call_report(const std::string& id, const std::string& tool, const std::string& arguments,
                 const std::string& reason) {
  return Json::Object{
      {"call", id}, {"tool", tool}, {"arguments", arguments_report(arguments)}, {"reason", reason}};
}

struct CallReports {
  Json::Array waiting;
  Json::Array unknown;
  Json::Array interrupted;
};

void report_calls(const Session& session, CallReports& calls) {
  for (const Call& call : session.calls.open) {
    if (awaits_person(call)) {
      calls.waiting.push_back(call_report(call.id, call.tool, call.arguments, describe_hold(call)));
      if (awaits_answer(call)) {
        calls.waiting.back().set("question", true);
      }
    } else if (call.state == CallState::interrupted) {
      calls.interrupted.push_back(call_report(
          call.id, call.tool, call.arguments,
          "it did not finish; resuming finds out what became of it, or `settle` can say"));
    }
  }
  for (const Call& call : session.calls.in_doubt) {
    calls.unknown.push_back(call_report(call.id, call.tool, call.arguments, describe_hold(call)));
    if (call.origin == Origin::step) {
      calls.waiting.push_back(calls.unknown.back());  // No model will carry on without it.
    }
  }
}

Json usage_report(const Session& session) {
  const Usage& usage = session.usage.total;
  const double rate = static_cast<double>(usage.cached) / static_cast<double>(usage.input);
  return Json::Object{
      {"input_tokens", usage.input},
      {"cached_tokens", usage.cached},
      {"cache_write_tokens", usage.written},
      {"output_tokens", usage.output},
      {"cache_hit_rate", usage.input == 0 ? Json() : Json::Number{fmt::format("{:.3f}", rate)}},
      {"cost", usage.cost == 0 ? Json() : Json::Number{format_money(usage.cost)}}};
}

}  // namespace

Json show_session(const Log& log, std::optional<int> turn) {
  const Session session = turn ? state_after_turn(log, *turn) : current_state(log);
  Json report = Json::Object{
      {"id", log.id},
      {"status", name_of(status_of(session))},
      {"reason", text_or_null(describe_stop(session))},
      {"turn", session.turn},
      {"agent", session.config.agent.name},
      {"task", session.conversation.task},
      {"workspace", session.config.workspace.path},
      {"files", files_report(session)},
      {"parent", text_or_null(session.provenance.parent)},
      {"needs_agent", session.config.agent.source.empty()},
      {"updated", format_time(session.updated)},
      {"answer", answer_of(session)},
      {"variables", variables_report(session.work.variables)},
      {"steps", steps_report(log, session)},
      {"pins", pins_report(session.work.pins)},
      {"model", session.config.agent.model ? Json(session.config.agent.model->name) : Json()},
      {"queued", session.conversation.queue.size()},
      {"usage", usage_report(session)},
      {"children", list_children(log)},
      {"seq", session.seq},
      {"trusted", is_trusted(session)}};
  CallReports calls;
  report_calls(session, calls);
  for (const Member& child : open_descendants(log, session)) {
    report_calls(child.session, calls);
  }
  report.set("waiting", std::move(calls.waiting));
  report.set("unknown", std::move(calls.unknown));
  report.set("interrupted", std::move(calls.interrupted));
  if (!is_trusted(session)) {
    report.set("review", review_agent(session.config.agent, session.config.workspace.path,
                                      session.config.scope_values));
  }
  return report;
}

Json files_report(const Session& session) {
  Json::Array left_out;
  for (const auto& [path, reason] : session.work.files.left_out) {
    left_out.emplace_back(Json::Object{{"path", path}, {"reason", reason}});
  }
  return session.config.workspace.named ? Json::Object{{"count", session.work.files.count},
                                                       {"bytes", session.work.files.bytes},
                                                       {"left_out", std::move(left_out)}}
                                        : Json();
}

}  // namespace perdure
