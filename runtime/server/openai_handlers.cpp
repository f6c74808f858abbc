// OpenAI's Chat Completions, where a model is an agent.

#include <algorithm>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/loop/answer.hpp"
#include "runtime/operations/chat_history.hpp"
#include "runtime/operations/session_report.hpp"
#include "runtime/server/api.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "tools/schema.hpp"

namespace perdure {
namespace {

std::string answer_schema(const Json& format) {
  const Json& given = format["json_schema"]["schema"];
  if (const Refusal refusal = given.is_null() ? Refusal() : check_schema(given)) {
    throw bad_input("response_format is not a usable JSON Schema: " + *refusal);
  }
  if (format["type"].text() == "json_object") {
    return R"({"type":"object"})";
  }
  return given.is_null() ? "" : serialize(given);
}

Caller caller_in(const Json& body, std::string instructions) {
  Caller caller{{}, std::move(instructions), answer_schema(body["response_format"])};
  const Json& choice = body["tool_choice"];
  for (const Json& tool : body["tools"].items()) {
    caller.tools.push_back(callers_tool(tool["function"], ToolKind::question));
  }
  // Taking the tools away would break the cache, and the agent has others in any case.
  if (choice.text() == "none" || choice.text() == "required" || choice.is_object()) {
    const std::string names = choice.is_object() ? choice["function"]["name"].text()
                                                 : join(tool_names({.tools = caller.tools}), ", ");
    caller.instructions += fmt::format("\n\nCall {} of these tools now: {}",
                                       choice.text() == "none" ? "none" : "one", names);
  }
  return caller;
}

void add_images(Spoke& spoke, const Json& message) {
  for (const Json& part : message["content"].items()) {
    if (part["type"].text() == "image_url") {
      spoke.images.push_back(image_at(part["image_url"]["url"].text()));
    } else if (part["type"].text() != "text") {
      throw bad_input("a message can hold text and images, and no " +
                      brief(part["type"].text(), 40));
    }
  }
}

ChatHistory history_in(const ApiCall& call) {
  const Json& body = call.body;
  const ServedAgent& agent = served_agent(call.backend.fleet, body["model"].text());
  Transcript transcript = parse_transcript(serialize(body["messages"]), "messages");
  const std::size_t opening = transcript.originals.size() - transcript.lines.size();
  for (std::size_t index = 0; index < transcript.lines.size(); ++index) {
    if (auto* spoke = std::get_if<Spoke>(&transcript.lines[index])) {
      add_images(*spoke, transcript.originals[opening + index]);
    }
  }
  if (std::holds_alternative<ModelReplied>(transcript.lines.back())) {
    throw bad_input("the last message must be the user's, or a tool's result");
  }
  Input input{.agent_file = agent.file,
              .variables = variables_in(body["metadata"]),
              .caller = caller_in(body, std::move(transcript.role))};
  if (body["user"].is_string()) {
    assign(input.variables, {{"user", serialize(body["user"])}});
  }
  return chat_history(std::move(transcript.lines), std::move(input));
}

Json usage_of(const Usage& usage) {
  return Json::Object{{"prompt_tokens", usage.input},
                      {"completion_tokens", usage.output},
                      {"total_tokens", usage.input + usage.output},
                      {"prompt_tokens_details", Json::Object{{"cached_tokens", usage.cached}}}};
}

Json::Array calls_of(const ModelReplied& reply, bool with_index) {
  Json::Array calls;
  for (const ProposedCall& call : reply.calls) {
    calls.emplace_back(Json::Object{
        {"id", call.id},
        {"type", "function"},
        {"function", Json::Object{{"name", call.tool}, {"arguments", call.arguments}}}});
    if (with_index) {
      calls.back().set("index", calls.size() - 1);
    }
  }
  return calls;
}

// Answers one request once its session has stopped, and streams the model's text until then.
class Completion {
 public:
  Completion(const ApiCall& call, ChatPlace place)
      : backend_(&call.backend),
        reply_(&call.reply),
        place_(std::move(place)),
        model_(call.body["model"].text()),
        streams_(call.body["stream"].is_true()),
        with_usage_(call.body["stream_options"]["include_usage"].is_true()) {
    const Log log = find_session(backend_->place, place_.id);
    created_ = entry_at(log, place_.exchange).time / 1000;
    if (outcome_at(log, place_.exchange).complete) {
      finish({});
      return;
    }
    watching_ = backend_->fleet.watch(
        place_.id, {[this](const Session& session, const Entry& entry) { note(session, entry); },
                    [this](std::string_view text) { pass_on(text); }});
    waiting_ = backend_->fleet.await_rest(place_.id,
                                          [this](const std::string& failure) { finish(failure); });
  }

 private:
  [[nodiscard]] std::vector<Header> headers() const { return {{"X-Perdure-Session", place_.id}}; }

  [[nodiscard]] Json envelope(const char* object, Json::Array choices) const {
    return Json::Object{{"id", fmt::format("chatcmpl-{}-{}", place_.id, place_.exchange)},
                        {"object", object},
                        {"created", created_},
                        {"model", model_},
                        {"choices", std::move(choices)}};
  }

  void write(const Json& data) { reply_->write("data: " + serialize(data) + "\n\n"); }

  // The head waits for the first text, so that most errors can still have a status.
  void write_delta(Json delta, const Json& finish_reason = {}) {
    if (!std::exchange(opened_, true)) {
      reply_->open_stream(headers(), [] {});
      delta.set("role", "assistant");
    }
    write(envelope("chat.completion.chunk", {Json::Object{{"index", 0},
                                                          {"delta", std::move(delta)},
                                                          {"finish_reason", finish_reason}}}));
  }

  // An answer that may yet be repaired is not passed on, nor the end of one whose start was missed.
  void note(const Session& session, const Entry& entry) {
    if (std::holds_alternative<ModelAsked>(entry.event)) {
      live_ = streams_ && !has_answer_schema(session.agent);
      streamed_.clear();
    }
  }

  void pass_on(std::string_view text) {
    if (live_ && !text.empty()) {
      write_delta(Json::Object{
          {"content", (opened_ && streamed_.empty() ? "\n\n" : "") + std::string(text)}});
      streamed_ += text;
    }
  }

  void finish(const std::string& failure) {
    watching_.reset();
    answer_errors(*reply_, [&] {
      const Log log = find_session(backend_->place, place_.id);
      const ChatOutcome outcome = outcome_at(log, place_.exchange);
      if (!outcome.complete) {
        refuse(show_session(log), failure);
      } else if (streams_) {
        finish_stream(outcome);
      } else {
        send_whole(outcome);
      }
    });
  }

  // The model has been tried several times already, and a person takes longer than any retry.
  void refuse(const Json& session, const std::string& failure) {
    const std::string& status = session["status"].text();
    const bool is_passing = status == "interrupted" || status == "running";
    int code = status == "failed" ? 502 : 409;
    code = is_passing ? 503 : code;
    Json error = error_body(code, fmt::format("session {} is {}: {}{}", place_.id, status,
                                              session["reason"].text(), failure))["error"];
    error.set("code", session["waiting"].items().empty() ? status : "approval_required");
    error.set("session", place_.id);
    error.set("waiting", session["waiting"]);
    std::vector<Header> all = headers();
    all.push_back({"X-Should-Retry", is_passing ? "true" : "false"});
    fail({code, serialize(Json::Object{{"error", error}}), "application/json", std::move(all)});
  }

  void fail(Response response) {
    reply_->write("data: " + response.body + "\n\n");
    reply_->end_stream();
    reply_->send(std::move(response));
  }

  void finish_stream(const ChatOutcome& outcome) {
    const ModelReplied& reply = outcome.reply;
    if (outcome.is_question) {
      streamed_.clear();  // That was what the model said beside its call.
    }
    if (!reply.text.starts_with(streamed_)) {
      fail(error_response(502,
                          "the model's reply broke off, and it began again; send the same request "
                          "for the whole of it"));
      return;
    }
    const bool new_paragraph = opened_ && streamed_.empty() && !reply.text.empty();
    Json delta = Json::Object{
        {"content", (new_paragraph ? "\n\n" : "") + reply.text.substr(streamed_.size())}};
    if (!reply.calls.empty()) {
      delta.set("tool_calls", calls_of(reply, true));
    }
    write_delta(std::move(delta));
    write_delta(Json::Object(), reply.calls.empty() ? "stop" : "tool_calls");
    if (with_usage_) {
      Json last = envelope("chat.completion.chunk", {});
      last.set("usage", usage_of(outcome.usage));
      write(last);
    }
    reply_->write("data: [DONE]\n\n");
    reply_->end_stream();
  }

  void send_whole(const ChatOutcome& outcome) {
    const ModelReplied& reply = outcome.reply;
    Json message = Json::Object{{"role", "assistant"},
                                {"content", reply.text.empty() ? Json() : Json(reply.text)}};
    if (!reply.calls.empty()) {
      message.set("tool_calls", calls_of(reply, false));
    }
    Json body =
        envelope("chat.completion",
                 {Json::Object{{"index", 0},
                               {"message", std::move(message)},
                               {"finish_reason", reply.calls.empty() ? "stop" : "tool_calls"}}});
    body.set("usage", usage_of(outcome.usage));
    reply_->send({200, serialize(body), "application/json", headers()});
  }

  Backend* backend_;
  Reply* reply_;
  ChatPlace place_;
  std::string model_;
  bool streams_;
  bool with_usage_;
  std::int64_t created_ = 0;
  Handle watching_;
  Handle waiting_;
  bool opened_ = false;
  bool live_ = false;
  std::string streamed_;  // Of the current turn.
};

// OpenAI's clients retry by themselves, without a key, and say so in a header. The id starts with
// the request's hash, so that such a retry finds the session that the first attempt began.
std::string unnamed_session(const ApiCall& call, const ChatHistory& history) {
  constexpr Milliseconds longest_retry = 1'800'000;
  if (!call.key.empty()) {
    return call.key.substr(0, 20);
  }
  const std::string start = digest(history.input.agent_file + history.request).substr(0, 16) + '-';
  const auto at = [&](Milliseconds time) { return fmt::format("{}{:011x}", start, time); };
  if (const std::string tries = header_value(call.request, "x-stainless-retry-count");
      !tries.empty() && tries != "0") {
    const std::vector<std::string> begun = call.backend.place.store->sessions(start);
    if (!begun.empty() && begun.back() > at(wall_clock() - longest_retry)) {
      return root_of(begun.back());
    }
  }
  return at(wall_clock()) + random_name(4);
}

void complete(ApiCall& call) {
  const ChatHistory history = history_in(call);
  const std::string& named = call.parameters["X-Perdure-Session"].text();
  ChatPlace place = submit(call.backend.place, call.backend.fleet,
                           named.empty() ? unnamed_session(call, history) : named, history);
  call.reply.keep(std::make_shared<Completion>(call, std::move(place)));
}

Json model_of(const ServedAgent& agent) {
  return Json::Object{
      {"id", agent.name}, {"object", "model"}, {"created", 0}, {"owned_by", "perdure"}};
}

void list_models(ApiCall& call) {
  Json::Array models(call.backend.fleet.agents().size());
  std::ranges::transform(call.backend.fleet.agents(), models.begin(), model_of);
  send_json(call.reply, Json::Object{{"object", "list"}, {"data", std::move(models)}});
}

void get_model(ApiCall& call) {
  send_json(call.reply,
            model_of(served_agent(call.backend.fleet, call.parameters["model"].text())));
}

}  // namespace

ApiHandlers openai_handlers() {
  return {{"createChatCompletion", complete}, {"listModels", list_models}, {"getModel", get_model}};
}

}  // namespace perdure
