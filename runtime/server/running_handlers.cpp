// The operations that start, steer and end sessions.

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/operations/inbox.hpp"
#include "runtime/operations/session_report.hpp"
#include "runtime/server/api.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Tool function_tool(const Json& described) {
  static const std::map<std::string, Effect> effects = {{"none", Effect::none},
                                                        {"idempotent", Effect::idempotent},
                                                        {"once", Effect::once},
                                                        {"", Effect::once}};
  Tool tool = callers_tool(described, ToolKind::function);
  tool.effect = effects.at(described["effect"].text());
  tool.approval = described["approval"].is_true();
  tool.timeout = std::llround(described["timeout"].number().value_or(120) * 1000);
  const Json schema = parse_stored_json(tool.parameters);
  for (const Json& name : described["key"].items()) {
    if (schema["properties"].find(name.text()) == nullptr) {
      throw bad_input(
          fmt::format("the key '{}' is not a parameter of {}", brief(name.text(), 80), tool.name));
    }
    tool.key.push_back(name.text());
  }
  return tool;
}

Input input_of(const ApiCall& call) {
  static const std::map<std::string, MessageKind> kinds = {
      {"instruction", MessageKind::instruction},
      {"data", MessageKind::data},
      {"chatter", MessageKind::chatter}};
  const Json& body = call.body;
  // Member by member: g++ 12 can destroy twice what is in inner braces, if a later part throws.
  Input input;
  input.id = call.id.empty() ? body["id"].text() : call.id;
  input.message = trim(body["message"].text()).empty() ? "" : body["message"].text();
  input.labels.metadata = body["metadata"].is_null() ? "" : serialize(body["metadata"]);
  input.labels.override = {body["preset"].text(), body["mode"].text()};
  input.variables = variables_in(body["variables"]);
  input.reclaim = body["reclaim"].is_true();
  input.key = call.key;
  if (input.message.size() > max_message_bytes) {
    throw bad_input("a message holds at most 16 MiB");
  }
  if (body["agent"].is_string()) {
    input.agent_file = served_agent(call.backend.fleet, body["agent"].text()).file;
  }
  if (body["type"].is_string()) {
    input.labels.kind = kinds.at(body["type"].text());
  }
  if (const std::optional<double> importance = body["importance"].number()) {
    input.labels.importance = static_cast<int>(std::lround(*importance * 100));
  }
  for (const Json& pin : body["pins"].items()) {
    input.pins.push_back(pin.text());
  }
  for (const Json& url : body["images"].items()) {
    input.images.push_back(image_at(url.text()));
  }
  return input;
}

// With `wait`, once it has stopped. It runs on if the client leaves first.
void send_session(const ApiCall& call, const std::string& id, int status) {
  const auto send = [&place = call.backend.place, &reply = call.reply, id,
                     status](const std::string& failure) {
    answer_errors(reply, [&] {
      if (!failure.empty()) {
        throw HttpError(500, failure);
      }
      send_json(reply, show_session(find_session(place, id)), status);
    });
  };
  if (call.body["wait"].is_true()) {
    call.reply.keep(call.backend.fleet.await_rest(id, send));
  } else {
    send({});
  }
}

void run_unattended(Fleet& fleet, Journal journal) {
  if (has_functions(journal.session().agent)) {
    throw HttpError(
        409,
        fmt::format("the tools of session {} are functions in a program, which has to attend it "
                    "through /v1/runs",
                    journal.id()));
  }
  fleet.run(std::move(journal));
}

// The same key gives the same id, and the same id and task give the same session.
void create_session(ApiCall& call) {
  Backend& backend = call.backend;
  Input input = input_of(call);
  if (input.id.empty()) {
    input.id = call.key.empty() ? random_name(12) : call.key.substr(0, 20);
  }
  const std::string id = input.id;
  const std::optional<Log> known = open_log(*backend.place.store, id);
  if (known && backend.place.store->is_owned(id)) {
    require_same_task(current_state(*known), call.body["agent"].text(), input);
  } else {
    run_unattended(backend.fleet, begin_session(backend.place, std::move(input)));
  }
  send_session(call, id, known ? 200 : 201);
}

void resume(ApiCall& call) {
  Fleet& fleet = call.backend.fleet;
  Input input = input_of(call);
  if (const Session session = current_state(find_session(call.backend.place, call.id));
      input.reclaim && input.agent_file.empty() && session.trusted &&
      fleet.agent_of(session) != nullptr) {
    input.agent_file = fleet.agent_of(session)->file;
  }
  if (!call.backend.place.store->is_owned(call.id)) {
    run_unattended(fleet, fleet.resume(std::move(input)));
  } else if (!input.agent_file.empty() || !input.variables.empty()) {
    throw HttpError(409,
                    "the session is running, so its agent and its variables cannot be changed");
  }
  send_session(call, call.id, 200);
}

void send_message(ApiCall& call) {
  const Place& place = call.backend.place;
  Fleet& fleet = call.backend.fleet;
  Input input = input_of(call);
  if (input.message.empty()) {
    throw bad_input("the message is empty");
  }
  const Session session = current_state(find_session(place, call.id));
  const bool is_new = !was_sent(place, input);
  const bool is_served = session.trusted && fleet.agent_of(session) != nullptr;
  if (is_new && (!input.agent_file.empty() || !is_served)) {
    if (is_served && post_answer(place, input)) {
      input.message.clear();
    }
    run_unattended(fleet, fleet.resume(std::move(input)));
  } else if (is_new) {
    post_message(place, input);
  }
  fleet.wake(call.id);
  send_session(call, call.id, 200);
}

void decide(ApiCall& call, Event decision) {
  const bool lets_it_go_on = !std::holds_alternative<Pinned>(decision);
  post_decision(call.backend.place, call.id, std::move(decision));
  if (lets_it_go_on) {
    call.backend.fleet.wake(root_of(call.id));
  }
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
void pin(ApiCall& call) { decide(call, Pinned{call.body["text"].text()}); }

void settle(ApiCall& call) {
  decide(call, Settled{call_of(call), call.body["happened"].is_true(), call.body["result"].text()});
}

void remove_pin(ApiCall& call) {
  unpin(call.backend.place, call.id, call.body["pin"].text());
  send_session(call, call.id, 200);
}

void exclude_item(ApiCall& call) {
  exclude(call.backend.place, call.id, std::to_string(whole_number(call.body["ref"]).value()));
  send_session(call, call.id, 200);
}

void remove(ApiCall& call) {
  delete_session(call.backend.place, call.id);
  send_json(call.reply, Json::Object{{"id", call.id}, {"deleted", true}});
}

Journal attended_journal(const ApiCall& call) {
  const Place& place = call.backend.place;
  Input input = input_of(call);
  input.caller.emplace();
  for (const Json& tool : call.body["tools"].items()) {
    input.caller->tools.push_back(function_tool(tool));
  }
  if (!call.body["resume"].is_true()) {
    return begin_session(place, std::move(input));
  }
  if (input.id.empty() || !place.store->head(input.id)) {
    throw HttpError(404, fmt::format("there is no session '{}'", input.id));
  }
  if (was_sent(place, input) || post_answer(place, input)) {
    input.message.clear();
    input.images.clear();
  }
  return resume_session(place, input);
}

void attend(ApiCall& call) {
  constexpr std::size_t most_backlog = std::size_t{1} << 20U;
  Backend& backend = call.backend;
  Reply& reply = call.reply;
  Journal journal = attended_journal(call);
  const std::string id = journal.id();
  const auto over = std::make_shared<bool>(!has_functions(journal.session().agent));
  backend.fleet.run(std::move(journal));
  reply.open_stream({}, [] {});
  reply.write(server_event("start", Json::Object{{"id", id}}));
  const auto on_text = [&reply](std::string_view text) {
    if (!text.empty() && reply.backlog() < most_backlog) {
      reply.write(server_event("text", Json::Object{{"text", text}}));
    }
  };
  const auto on_stop = [&backend, &reply, id, over](const std::string& failure) {
    *over = true;
    answer_errors(reply, [&] {
      reply.write(failure.empty()
                      ? server_event("stop", show_session(find_session(backend.place, id)))
                      : server_event("error", error_body(500, failure)));
      reply.end_stream();
    });
  };
  reply.keep(backend.fleet.watch(id, {.on_text = on_text, .on_stop = on_stop}));
  reply.keep(backend.attendance.attend(id, reply));
  reply.keep(Handle(nullptr, [&fleet = backend.fleet, id, over](void*) {
    if (!*over) {
      fleet.drop(id);
    }
  }));
}

void report_result(ApiCall& call) {
  if (!call.backend.attendance.report(call.parameters["ticket"].text(), call.body["outcome"].text(),
                                      call.body["output"].text())) {
    throw HttpError(404, "nothing waits for that ticket: it has timed out, or its run has ended");
  }
  send_json(call.reply, Json::Object());
}

}  // namespace

ApiHandlers running_handlers() {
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
          {"deleteSession", remove},
          {"attendRun", attend},
          {"reportResult", report_result}};
}

}  // namespace perdure
