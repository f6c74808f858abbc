// The operations of a client that carries out a session's function tools itself.

#include <cmath>

#include "runtime/server/rest/request_input.hpp"
#include "runtime/service/resuming.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/starting.hpp"

namespace perdure {
namespace {

Tool function_tool(const Json& described) {
  static const std::map<std::string, Effect> effects = {{"none", Effect::none},
                                                        {"idempotent", Effect::idempotent},
                                                        {"once", Effect::once},
                                                        {"", Effect::once}};
  Tool tool{.kind = ToolKind::function};
  tool.effect = effects.at(described["effect"].text());
  tool.key = texts_in(described["key"]);
  tool.approval = described["approval"].is_true();
  const std::optional<double> seconds = described["timeout"].number();
  tool.timeout = seconds ? std::llround(*seconds * 1000) : default_tool_timeout;
  return described_tool(std::move(tool), described);
}

Journal attended_journal(const ApiCall& call) {
  const OpenStore& storage = call.backend.storage;
  Input input = input_of(call);
  input.caller.emplace();
  for (const Json& tool : call.body["tools"].items()) {
    input.caller->tools.push_back(function_tool(tool));
  }
  if (!call.body["resume"].is_true()) {
    input.id = input.id.empty() ? new_session_id(call) : input.id;
    return begin_session(storage, std::move(input));
  }
  require_known(storage, input.id);
  if (was_sent(storage, input)) {
    input.message.clear();
    input.images.clear();
  }
  return resume_or_answer(storage, std::move(input));
}

void attend(ApiCall& call) {
  constexpr std::size_t most_backlog = std::size_t{1} << 20U;
  Backend& backend = call.backend;
  Reply& reply = call.reply;
  Journal journal = attended_journal(call);
  const std::string id = journal.id();
  const auto over = std::make_shared<bool>(!has_functions(journal.session().config.agent));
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
                      ? server_event("stop", show_session(find_session(backend.storage, id)))
                      : server_event("error", error_body(500, failure)));
      reply.end_stream();
    });
  };
  reply.keep(backend.fleet.watch(id, {.on_text = on_text}));
  reply.keep(backend.fleet.await_rest(id, on_stop));
  reply.keep(backend.client_tools.attend(id, reply));
  reply.keep(Handle(nullptr, [&fleet = backend.fleet, id, over](void*) {
    if (!*over) {
      fleet.drop(id);
    }
  }));
}

void report_result(ApiCall& call) {
  if (!call.backend.client_tools.report(call.parameters["ticket"].text(),
                                        call.body["outcome"].text(), call.body["output"].text())) {
    throw HttpError(404, "nothing waits for that ticket: it has timed out, or its run has ended");
  }
  send_json(call.reply, Json::Object());
}

}  // namespace

ApiHandlers run_handlers() { return {{"attendRun", attend}, {"reportResult", report_result}}; }

}  // namespace perdure
