#include "runtime/server/openai/completion_response.hpp"

#include <utility>

#include <fmt/core.h>

#include "runtime/loop/answer.hpp"
#include "runtime/service/chat/outcome.hpp"
#include "runtime/service/views/session_view.hpp"

namespace perdure {
namespace {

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
  Completion(const ApiCall& call, ChatExchange chat)
      : backend_(&call.backend),
        reply_(&call.reply),
        chat_(std::move(chat)),
        model_(call.fields["model"].text()),
        streams_(call.fields["stream"].is_true()),
        with_usage_(call.fields["stream_options"]["include_usage"].is_true()) {
    const Log log = find_session(backend_->storage, chat_.id);
    created_ = entry_at(log, chat_.exchange).time / 1000;
    if (outcome_at(log, chat_.exchange).complete) {
      finish({});
      return;
    }
    watching_ = backend_->fleet.watch(
        chat_.id, {[this](const Session& session, const Entry& entry) { note(session, entry); },
                   [this](std::string_view text) { pass_on(text); }});
    waiting_ = backend_->fleet.await_rest(chat_.id,
                                          [this](const std::string& failure) { finish(failure); });
  }

 private:
  [[nodiscard]] std::vector<Header> headers() const { return {{"X-Perdure-Session", chat_.id}}; }

  [[nodiscard]] Json envelope(const char* object, Json::Array choices) const {
    return Json::Object{{"id", fmt::format("chatcmpl-{}-{}", chat_.id, chat_.exchange)},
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
      live_ = streams_ && !has_answer_schema(session.config.agent);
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
      const Log log = find_session(backend_->storage, chat_.id);
      const ChatOutcome outcome = outcome_at(log, chat_.exchange);
      if (!outcome.complete) {
        refuse(to_json(view_session({backend_->storage}, {chat_.id})), failure);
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
    Json error = error_body(code, fmt::format("session {} is {}: {}{}", chat_.id, status,
                                              session["reason"].text(), failure))["error"];
    error.set("code", session["waiting"].items().empty() ? status : "approval_required");
    error.set("session", chat_.id);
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
    Json message =
        Json::Object{{"role", "assistant"}, {"content", to_json(unless_empty(reply.text))}};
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
  ChatExchange chat_;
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

}  // namespace

void send_completion(const ApiCall& call, ChatExchange chat) {
  call.reply.keep(std::make_shared<Completion>(call, std::move(chat)));
}

}  // namespace perdure
