#pragma once

// Words a chat's outcome as Chat Completions does, whole or as a stream.

#include <string>
#include <string_view>

#include "runtime/server/rest/api_call.hpp"
#include "runtime/service/chat/outcome.hpp"

namespace perdure {

// It writes to the call's reply, so it is for the loop's thread while the client is there.
class CompletionWriter {
 public:
  CompletionWriter(ApiCall& call, std::string session, Seq exchange);

  // These two are only for a stream. The text of each turn starts a paragraph.
  void begin_turn() { sent_.clear(); }
  void add_text(std::string_view text);

  // The text of the current turn so far.
  [[nodiscard]] const std::string& sent() const { return sent_; }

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

}  // namespace perdure
