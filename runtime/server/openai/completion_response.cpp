#include "runtime/server/openai/completion_response.hpp"

#include <utility>

#include <boost/describe/enum_to_string.hpp>
#include <fmt/format.h>

#include "runtime/models/protocols/thoughts.hpp"
#include "runtime/service/chat/exchange.hpp"
#include "runtime/service/views/session_view.hpp"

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

constexpr int needs_a_person = 422;
constexpr int busy = 423;
constexpr int must_be_resumed = 424;

int status_for(const Session& session) {
  const Status status = status_of(session);
  if (status == Status::waiting || status == Status::sleeping || status == Status::cancelled ||
      status == Status::moved) {
    return needs_a_person;
  }
  return is_safe_to_repeat(session) ? 502 : must_be_resumed;
}

}  // namespace

void add_doubts(Json& message, const ChatOutcome& outcome) {
  Json::Array calls;
  for (const Call& call : outcome.in_doubt) {
    calls.emplace_back(Json::Object{{"call", call.id}, {"tool", call.tool}});
  }
  if (!calls.empty()) {
    message.set("unknown_calls", std::move(calls));
  }
}

std::vector<Header> session_headers(const std::string& id) {
  return id.empty() ? std::vector<Header>() : std::vector<Header>{{"X-Perdure-Session", id}};
}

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
    call_->reply.open_stream(session_headers(session_), [] {});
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

// Reasoning without an opening tag is known for what it is only after it was sent.
std::string CompletionWriter::sent() const { return std::string(without_thoughts(sent_)); }

void CompletionWriter::finish_stream(const ChatOutcome& outcome) {
  if (outcome.kind == ChatOutcome::Kind::question) {
    begin_turn();
  }
  add_text(std::string_view(outcome.text).substr(sent().size()));
  if (outcome.kind == ChatOutcome::Kind::calls) {
    write_delta(Json::Object{{"tool_calls", calls_of(outcome, true)}});
  }
  Json last_delta = Json::Object();
  add_doubts(last_delta, outcome);
  write_delta(std::move(last_delta), finish_reason_of(outcome));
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
  add_doubts(message, outcome);
  const Json choice = Json::Object{
      {"index", 0}, {"message", std::move(message)}, {"finish_reason", finish_reason_of(outcome)}};
  Json body = envelope("chat.completion", Json::Array(1, choice));
  body.set("usage", usage_of(outcome.usage));
  call_->reply.send({200, serialize(body), "application/json", session_headers(session_)});
}

Response unanswered_response(const Requester& who, const std::string& id,
                             const std::string& failure) {
  const SessionView view = view_session(who, {id});
  const std::string state = boost::describe::enum_to_string(view.status, "");
  const int status = status_for(current_state(find_session(who.storage, id)));
  Json error =
      error_body(status, fmt::format("session {} is {}: {}{}", id, state,
                                     as_told(who, needs_a_person, view.reason.value_or("")),
                                     failure.empty() ? "" : as_told(who, 500, failure)))["error"];
  // Why a call waits is left out, as that can name a call of another user's session.
  Json::Array waiting;
  for (const CallView& call : view.waiting) {
    waiting.emplace_back(
        Json::Object{{"call", call.call}, {"tool", call.tool}, {"arguments", call.arguments}});
  }
  error.set("code", waiting.empty() ? state : "approval_required");
  error.set("session", id);
  error.set("waiting", std::move(waiting));
  return {status,
          serialize(Json::Object{{"error", error}}),
          "application/json",
          {{"X-Perdure-Session", id}, {"X-Should-Retry", status == 503 ? "true" : "false"}}};
}

void send_chat_error(Reply& reply, Response response) {
  reply.write("data: " + response.body + "\n\n");
  reply.end_stream();
  reply.send(std::move(response));
}

Response current_chat_error(const Requester& who) {
  try {
    throw;
  } catch (const HttpError&) {
    return current_error_for(who);
  } catch (const std::exception&) {
    Response response = current_error_for(who);
    if (response.status == 409 || response.status >= 500) {
      // Some clients take the status of an error in a stream from its type.
      response.status = response.status == 409 ? busy : must_be_resumed;
      Json error = parse_stored_json(response.body)["error"];
      error.set("type", "invalid_request_error");
      error.set("code", error["code"] == Json("server_error") ? Json("failed") : error["code"]);
      response.body = serialize(Json::Object{{"error", error}});
    }
    return response;
  }
}

}  // namespace perdure
