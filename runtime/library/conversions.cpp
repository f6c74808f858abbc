#include "runtime/library/conversions.hpp"

#include <map>

#include "runtime/service/types/json_form.hpp"
#include "support/error_codes.hpp"

namespace perdure {
namespace {

api::Status public_status(SessionStatus status) {
  using enum api::Status;
  constexpr std::array statuses = {running,   interrupted, waiting,  done,   failed,
                                   cancelled, moved,       sleeping, damaged};
  return statuses.at(static_cast<std::size_t>(status));
}

std::map<std::string, std::string> texts_by_name(const Json& object) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : object.members()) {
    texts[name] = as_text(value);
  }
  return texts;
}

std::vector<api::OpenCall> open_calls(const std::vector<CallView>& views) {
  std::vector<api::OpenCall> calls;
  calls.reserve(views.size());
  for (const CallView& view : views) {
    calls.push_back({public_call(view.call, view.tool, view.arguments), view.reason,
                     view.question.has_value()});
  }
  return calls;
}

}  // namespace

api::Call public_call(const std::string& id, const std::string& tool, const Json& arguments) {
  return {id, tool, serialize(arguments), texts_by_name(arguments)};
}

api::Session public_session(const SessionView& view) {
  api::Session session{.id = view.id,
                       .status = public_status(view.status),
                       .reason = view.reason.value_or(""),
                       .answer = view.answer.value_or(""),
                       .turn = view.turn,
                       .variables = texts_by_name(object_of(view.variables)),
                       .waiting = open_calls(view.waiting),
                       .unknown = open_calls(view.unknown),
                       .json = serialize(to_json(view)),
                       .awaits = view.awaits};
  for (const StepView& step : view.steps) {
    session.steps.push_back({step.id, step.goal, step.needs, step.done, step.result.value_or(""),
                             to_json(step.status).text()});
  }
  return session;
}

api::Summary public_summary(const SessionRow& row) {
  return {row.id, public_status(row.status), row.turn.value_or(0), row.agent.value_or(""),
          row.task.value_or("")};
}

api::Error public_error(const Error& error) {
  using enum ErrorCode;
  static const Advice advice = {
      {no_such_session, "Store::list gives those that there are"},
      {session_damaged, "Store::remove removes session {root}"},
      {session_exists, "pass another id, or first call Store::remove"},
      {session_busy, "wait for it, or call Store::cancel"},
      {session_moved, "if the bundle was lost, Store::export_session writes it again"},
      {session_diverged, "pass another id to keep both, or first call Store::remove"},
      {is_subagent, "pass the id {root}"},
      {another_task, "pass another id, or send it a message with Store::resume"},
      {no_task, "pass one to Store::run"},
      {no_model, "give it values in RunOptions::variables"},
      {missing_variable, "set '{variable}' in RunOptions::variables"},
      {missing_workspace, "name it in RunOptions::workspace"},
      {workspace_in_use, "pass another workspace"},
      {call_in_doubt, "Store::settle does that"}};
  using Kind = api::Error::Kind;
  static const std::map<Error::Kind, Kind> kinds = {{Error::Kind::damaged, Kind::damaged},
                                                    {Error::Kind::bad_input, Kind::bad_input},
                                                    {Error::Kind::owned, Kind::owned}};
  return {kinds.contains(error.kind()) ? kinds.at(error.kind()) : Kind::failed,
          with_advice(error, advice)};
}

}  // namespace perdure
