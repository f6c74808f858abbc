#include "runtime/operations/session_report.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/loop/answer.hpp"
#include "runtime/operations/agent_review.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json texts(const auto& all) { return Json::Array(all.begin(), all.end()); }

Json list_entry(const Log& log) {
  Status status = log.summary.status;
  if (status == Status::running && is_abandoned(log)) {
    status = Status::interrupted;
  }
  if (!log.head.inbox.empty()) {
    status = status_of(current_state(log));
  }
  return Json::Object{{"id", log.id},
                      {"status", name_of(status)},
                      {"turn", log.summary.turn},
                      {"agent", log.summary.agent},
                      {"task", log.summary.task},
                      {"updated", format_time(log.summary.updated)}};
}

// Null for one that was deleted meanwhile.
Json list_entry(Store& store, const std::string& id) {
  try {
    const std::optional<Log> log = open_log(store, id);
    return log ? list_entry(*log) : Json();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::damaged) {
      throw;
    }
    return Json::Object{{"id", id}, {"status", "damaged"}, {"reason", error.what()}};
  }
}

// The session keeps little of old done steps, so those come from the log.
std::vector<Step> all_steps(const Log& log, const Session& session) {
  if (session.plan.retired.empty()) {
    return session.plan.steps;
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
  return steps;
}

Json step_report(const Step& step, const Variables& variables) {
  return Json::Object{{"id", step.id},
                      {"goal", goal_text(step, variables)},
                      {"needs", texts(step.needs)},
                      {"done", !is_open(step)},
                      {"result", is_open(step) ? Json() : Json(step.result)}};
}

Json call_report(const std::string& id, const std::string& tool, const std::string& arguments,
                 const std::string& reason) {
  return Json::Object{{"call", id},
                      {"tool", tool},
                      {"arguments", parse_json(arguments).value_or(arguments)},
                      {"reason", reason}};
}

struct CallReports {
  Json::Array waiting;
  Json::Array unknown;
  Json::Array interrupted;
};

void report_calls(const Session& session, CallReports& calls) {
  for (const Call& call : session.calls) {
    if (call.stage == Stage::waiting) {
      calls.waiting.push_back(call_report(call.id, call.tool, call.arguments, call.reason));
      if (is_question(session, call)) {
        calls.waiting.back().set("question", true);
      }
    } else if (call.stage == Stage::interrupted) {
      calls.interrupted.push_back(call_report(
          call.id, call.tool, call.arguments,
          "it did not finish; resuming finds out what became of it, or `settle` can say"));
    }
  }
  for (const Unknown& call : session.unknowns) {
    calls.unknown.push_back(
        call_report(call.call, call.tool, call.arguments,
                    "its outcome is unknown" + (call.cause.empty() ? "" : ": " + call.cause)));
    if (!call.step.empty()) {
      calls.waiting.push_back(calls.unknown.back());  // No model will carry on without it.
    }
  }
}

Json usage_report(const Session& session) {
  const Usage& usage = session.usage;
  const double rate = static_cast<double>(usage.cached) / static_cast<double>(usage.input);
  return Json::Object{
      {"input_tokens", usage.input},
      {"cached_tokens", usage.cached},
      {"cache_write_tokens", usage.written},
      {"output_tokens", usage.output},
      {"cache_hit_rate", usage.input == 0 ? Json() : Json::Number{fmt::format("{:.3f}", rate)}},
      {"cost", usage.cost == 0 ? Json() : Json::Number{format_money(usage.cost)}}};
}

Json children_report(const Log& log) {
  Json::Array children;
  for (const std::string& id : descendants(*log.store, log.id)) {
    if (!is_child(id.substr(log.id.size() + 1))) {
      children.push_back(list_entry(*log.store, id));
    }
  }
  return children;
}

Listed place_after(const std::string& cursor) {
  Listed place;
  const auto [end, error] =
      std::from_chars(cursor.data(), cursor.data() + cursor.size(), place.time);
  if (!cursor.empty() &&
      (error != std::errc() || *end != '.' || place.time < 0 || cursor.size() > 200)) {
    throw bad_input("that is not the cursor of a listed session");
  }
  place.session = cursor.empty() ? "" : end + 1;
  return place;
}

}  // namespace

Json answer_of(const Session& session) {
  if (session.agent.model) {
    return text_or_null(final_answer(session));
  }
  const bool done = session.standing.status == Status::done && !session.plan.steps.empty();
  return done ? Json(session.plan.steps.back().result) : Json();
}

Json list_sessions(const Place& place, const Page& page) {
  Json::Array sessions;
  const Listed after = place_after(page.after);
  for (const auto& [time, id] :
       place.store ? place.store->recent(after, page.limit) : std::vector<Listed>()) {
    if (Json entry = list_entry(*place.store, id); !entry.is_null()) {
      entry.set("cursor", fmt::format("{}.{}", time, id));
      sessions.push_back(std::move(entry));
    }
  }
  return sessions;
}

Json show_session(const Log& log, std::optional<int> turn) {
  const Session session = turn ? state_after_turn(log, *turn) : current_state(log);
  Json::Object variables;
  for (const Variable& variable : session.variables) {
    variables.push_back({variable.name, parse_stored_json(variable.value)});
  }
  Json::Array steps;
  for (const Step& step : all_steps(log, session)) {
    steps.push_back(step_report(step, session.variables));
  }
  Json::Array pins;
  for (const Pinned& pin : session.pins) {
    pins.emplace_back(pin.text);
  }
  Json report =
      Json::Object{{"id", log.id},
                   {"status", name_of(status_of(session))},
                   {"reason", text_or_null(session.standing.reason)},
                   {"turn", session.turn},
                   {"agent", session.agent.name},
                   {"task", session.task},
                   {"workspace", session.workspace.path},
                   {"files", files_report(session)},
                   {"parent", text_or_null(session.parent)},
                   {"needs_agent", session.agent.source.empty()},
                   {"updated", format_time(session.updated)},
                   {"answer", answer_of(session)},
                   {"variables", std::move(variables)},
                   {"steps", std::move(steps)},
                   {"pins", std::move(pins)},
                   {"model", session.agent.model ? Json(session.agent.model->name) : Json()},
                   {"queued", session.queue.size()},
                   {"usage", usage_report(session)},
                   {"children", children_report(log)},
                   {"seq", session.seq},
                   {"trusted", session.trusted}};
  CallReports calls;
  report_calls(session, calls);
  for (const Member& child : open_descendants(log, session)) {
    report_calls(child.session, calls);
  }
  report.set("waiting", std::move(calls.waiting));
  report.set("unknown", std::move(calls.unknown));
  report.set("interrupted", std::move(calls.interrupted));
  if (!session.trusted) {
    report.set("review", review_agent(session.agent, session.workspace.path, session.scope_values));
  }
  return report;
}

Json list_checkpoints(const Log& log) {
  Json::Array checkpoints;
  const auto add = [&](const Entry& entry, const char* kind, std::size_t bytes) {
    checkpoints.emplace_back(Json::Object{{"seq", entry.seq},
                                          {"turn", entry.turn},
                                          {"kind", kind},
                                          {"bytes", bytes},
                                          {"event", type_of(entry.event)}});
  };
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    add(entry, "delta", serialize(encode(entry)).size());
    if (std::holds_alternative<TurnEnded>(entry.event)) {
      if (const std::optional<Session> snapshot = read_snapshot(log, entry.turn)) {
        add(entry, "snapshot", serialize(encode(*snapshot)).size());
      }
    }
    return true;
  });
  return checkpoints;
}

Json files_report(const Session& session) {
  Json::Array left_out;
  for (const auto& [path, reason] : session.files.left_out) {
    left_out.emplace_back(Json::Object{{"path", path}, {"reason", reason}});
  }
  return session.workspace.named ? Json::Object{{"count", session.files.count},
                                                {"bytes", session.files.bytes},
                                                {"left_out", std::move(left_out)}}
                                 : Json();
}

}  // namespace perdure
