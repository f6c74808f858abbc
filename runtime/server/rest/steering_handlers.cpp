// The operations that start, steer and end sessions.

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/server/rest/request_input.hpp"
#include "runtime/service/resuming.hpp"
#include "runtime/service/upkeep/upkeep.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/starting.hpp"

namespace perdure {
namespace {

// With `wait`, once it has stopped. It runs on if the client leaves first.
void send_session(const ApiCall& call, const std::string& id, int status) {
  const auto send = [&storage = call.backend.storage, &reply = call.reply, id,
                     status](const std::string& failure) {
    answer_errors(reply, [&] {
      if (!failure.empty()) {
        throw HttpError(500, failure);
      }
      send_json(reply, show_session(find_session(storage, id)), status);
    });
  };
  if (call.body["wait"].is_true()) {
    call.reply.keep(call.backend.fleet.await_rest(id, send));
  } else {
    send({});
  }
}

void run_unattended(Fleet& fleet, Journal journal) {
  if (has_functions(journal.session().config.agent)) {
    throw HttpError(
        409,
        fmt::format("the tools of session {} are functions in a program, which has to attend it "
                    "through /v1/runs",
                    journal.id()));
  }
  fleet.run(std::move(journal));
}

// The same id and task give the same session.
void create_session(ApiCall& call) {
  Backend& backend = call.backend;
  Input input = input_of(call);
  if (input.id.empty()) {
    input.id = new_session_id(call);
  }
  const std::string id = input.id;
  const std::optional<Log> known = open_log(*backend.storage.store, id);
  if (known && (backend.storage.store->is_owned(id) || was_sent(backend.storage, input))) {
    require_same_task(current_state(*known), call.body["agent"].text(), input);
    backend.fleet.wake(id);
  } else {
    run_unattended(backend.fleet, begin_session(backend.storage, std::move(input)));
  }
  send_session(call, id, known ? 200 : 201);
}

void resume(ApiCall& call) {
  Fleet& fleet = call.backend.fleet;
  Input input = input_of(call);
  if (was_sent(call.backend.storage, input)) {
    fleet.wake(call.id);  // To resume it again would renew a limit that it has reached since.
  } else if (!call.backend.storage.store->is_owned(call.id)) {
    run_unattended(fleet, fleet.agents().resume(std::move(input)));
  } else if (!input.agent_file.empty() || !input.variables.empty() || input.reclaim) {
    throw HttpError(409,
                    "the session is running, so its agent and its variables cannot be changed");
  }
  send_session(call, call.id, 200);
}

// Through the inbox, unless the session has to be given a served agent to read it.
void deliver(const OpenStore& storage, Fleet& fleet, Input input) {
  const Session session = current_state(find_session(storage, input.id));
  const bool is_served = is_trusted(session) && fleet.agents().of(session) != nullptr;
  if (is_served && input.agent_file.empty()) {
    post_message(storage, input);
    return;
  }
  run_unattended(fleet, is_served ? resume_or_answer(storage, std::move(input))
                                  : fleet.agents().resume(std::move(input)));
}

void send_message(ApiCall& call) {
  Input input = input_of(call);
  if (input.message.empty()) {
    throw bad_input("the message is empty");
  }
  if (!was_sent(call.backend.storage, input)) {
    deliver(call.backend.storage, call.backend.fleet, std::move(input));
  }
  call.backend.fleet.wake(call.id);
  send_session(call, call.id, 200);
}

// A call may be waiting again, for another reason, by the time that a request is repeated.
template <class Decision>
void decide(ApiCall& call, Decision decision) {
  decision.key = call.key;
  if (!was_sent(call.backend.storage, {.id = call.id, .key = call.key})) {
    post_decision(call.backend.storage, call.id, decision);
  }
  call.backend.fleet.wake(root_of(call.id));
  send_session(call, call.id, 200);
}

const std::string& call_of(const ApiCall& call) { return call.parameters["call"].text(); }

void approve(ApiCall& call) {
  const Json& arguments = call.body["arguments"];
  decide(call, Approved{call_of(call), 0, arguments.is_null() ? "" : serialize(arguments)});
}

void deny(ApiCall& call) { decide(call, Denied{call_of(call), call.body["reason"].text()}); }
void answer(ApiCall& call) { decide(call, Answered{call_of(call), call.body["text"].text()}); }
void cancel(ApiCall& call) { decide(call, Cancelled{}); }

void settle(ApiCall& call) {
  decide(call, Settled{call_of(call), call.body["happened"].is_true(), call.body["result"].text()});
}

void pin(ApiCall& call) {
  post_decision(call.backend.storage, call.id, Pinned{call.body["text"].text()});
  send_session(call, call.id, 200);
}

void remove_pin(ApiCall& call) {
  unpin(call.backend.storage, call.id, call.body["pin"].text(), call.key);
  send_session(call, call.id, 200);
}

void exclude_item(ApiCall& call) {
  exclude(call.backend.storage, call.id, std::to_string(whole_number(call.body["ref"]).value()));
  send_session(call, call.id, 200);
}

void remove(ApiCall& call) {
  delete_session(call.backend.storage, call.id);
  send_json(call.reply, Json::Object{{"id", call.id}, {"deleted", true}});
}

}  // namespace

ApiHandlers steering_handlers() {
  return {{"createSession", create_session},
          {"resumeSession", resume},
          {"sendMessage", send_message},
          {"approveCall", approve},
          {"denyCall", deny},
          {"answerCall", answer},
          {"settleCall", settle},
          {"cancelSession", cancel},
          {"addPin", pin},
          {"removePin", remove_pin},
          {"excludeItem", exclude_item},
          {"deleteSession", remove}};
}

}  // namespace perdure
