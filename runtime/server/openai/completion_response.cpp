#include "runtime/server/openai/completion_response.hpp"

#include <utility>

#include <fmt/core.h>

namespace perdure {
namespace {

Json usage_of(const Usage& usage) {
  return Json::Object{{"prompt_tokens", usage.input},
                      {"completion_tokens", usage.output},
                      {"total_tokens", usage.input + usage.output},
                      {"prompt_tokens_details", Json::Object{{"cached_tokens", usage.cached}}}};
}

Json::Array calls_of(const ChatOutcome& outcome, bool with_index) {
  Json::Array calls;
  for (const Call& call : outcome.calls) {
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

const char* finish_reason_of(const ChatOutcome& outcome) {
  if (outcome.kind == ChatOutcome::Kind::calls) {
    return "tool_calls";
  }
  return outcome.is_cut_off ? "length" : "stop";
}

}  // namespace

CompletionWriter::CompletionWriter(ApiCall& call, std::string session, Seq exchange)
    : call_(&call), session_(std::move(session)), exchange_(exchange) {}

Json CompletionWriter::envelope(const char* object, Json::Array choices) const {
  return Json::Object{{"id", fmt::format("chatcmpl-{}-{}", session_, exchange_)},
                      {"object", object},
                      {"created", created_ / 1000},
                      {"model", call_->fields["model"]},
                      {"choices", std::move(choices)}};
}

// The head waits for the first text, so that most errors can still have a status.
void CompletionWriter::write_delta(Json delta, const Json& finish_reason) {
  if (!std::exchange(opened_, true)) {
    call_->reply.open_stream({{"X-Perdure-Session", session_}}, [] {});
    delta.set("role", "assistant");
  }
  const Json choice =
      Json::Object{{"index", 0}, {"delta", std::move(delta)}, {"finish_reason", finish_reason}};
  call_->reply.write(
      "data: " + serialize(envelope("chat.completion.chunk", Json::Array(1, choice))) + "\n\n");
}

void CompletionWriter::add_text(std::string_view text) {
  if (!text.empty()) {
    write_delta(
        Json::Object{{"content", (opened_ && sent_.empty() ? "\n\n" : "") + std::string(text)}});
    sent_ += text;
  }
}

void CompletionWriter::finish_stream(const ChatOutcome& outcome) {
  if (outcome.kind == ChatOutcome::Kind::question) {
    begin_turn();
  }
  add_text(std::string_view(outcome.text).substr(sent_.size()));
  if (outcome.kind == ChatOutcome::Kind::calls) {
    write_delta(Json::Object{{"tool_calls", calls_of(outcome, true)}});
  }
  write_delta(Json::Object(), finish_reason_of(outcome));
  if (call_->fields["stream_options"]["include_usage"].is_true()) {
    Json last = envelope("chat.completion.chunk", {});
    last.set("usage", usage_of(outcome.usage));
    call_->reply.write("data: " + serialize(last) + "\n\n");
  }
  call_->reply.write("data: [DONE]\n\n");
  call_->reply.end_stream();
}

void CompletionWriter::finish(const ChatOutcome& outcome) {
  if (call_->fields["stream"].is_true()) {
    finish_stream(outcome);
    return;
  }
  Json message = Json::Object{{"role", "assistant"}, {"content", outcome.text}};
  if (outcome.kind == ChatOutcome::Kind::calls) {
    message.set("content", outcome.text.empty() ? Json() : Json(outcome.text));
    message.set("tool_calls", calls_of(outcome, false));
  }
  const Json choice = Json::Object{
      {"index", 0}, {"message", std::move(message)}, {"finish_reason", finish_reason_of(outcome)}};
  Json body = envelope("chat.completion", Json::Array(1, choice));
  body.set("usage", usage_of(outcome.usage));
  call_->reply.send({200, serialize(body), "application/json", {{"X-Perdure-Session", session_}}});
}

}  // namespace perdure
