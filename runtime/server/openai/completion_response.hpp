#pragma once

// Words a chat's outcome as Chat Completions does, whole or as a stream.
//
// Common clients send a request again after 408, 409, 429 or any 5xx, and
// some neither say that they do nor read X-Should-Retry. Such a request would start a new session
// and repeat the effects of the first. So those statuses are only for a session that made no call.

#include <string>
#include <string_view>

#include "runtime/server/rest/api_call.hpp"
#include "runtime/service/chat/outcome.hpp"

namespace perdure {

// An answer must not hide that a call may or may not have happened.
void add_doubts(Json& message, const ChatOutcome& outcome);

// None for a side request, which has no session.
[[nodiscard]] std::vector<Header> session_headers(const std::string& id);

// It writes to the call's reply, so it is for the loop's thread while the client is there.
class CompletionWriter {
 public:
  CompletionWriter(ApiCall& call, std::string session, Seq exchange);

  // These two are only for a stream. The text of each turn starts a paragraph.
  void begin_turn() { sent_.clear(); }
  void add_text(std::string_view text);

  // The text of the current turn so far.
  [[nodiscard]] std::string sent() const;

  // Ends the response. Unless the outcome is a question, its text starts with sent().
  void finish(const ChatOutcome& outcome);

 private:
  [[nodiscard]] Json envelope(const char* object, Json::Array choices) const;
  void write_delta(Json delta, const Json& finish_reason = {});
  void finish_stream(const ChatOutcome& outcome);

  ApiCall* call_;
  std::string session_;
  Seq exchange_;
  Milliseconds created_ = wall_clock();
  bool opened_ = false;
  std::string sent_;
};

// For a session that has come to rest with nothing for the client. `failure` is why its run ended
// here, if it did not stop by itself.
[[nodiscard]] Response unanswered_response(const Requester& who, const std::string& id,
                                           const std::string& failure);

// As the last event of a stream that has begun, and otherwise as the response.
void send_chat_error(Reply& reply, Response response);

// For the exception that is being handled. Only an HttpError keeps a status that is retried.
[[nodiscard]] Response current_chat_error(const Requester& who);

}  // namespace perdure
