#pragma once

// OpenAI's Chat Completions protocol, as the servers that call themselves compatible speak it.
// Nothing here does I/O. A reply that is malformed or holds an error gives a ModelFailure.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/models/protocols/pieces.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "support/json.hpp"

namespace perdure {

[[nodiscard]] RequestForm chat_request();

[[nodiscard]] Json::Array tool_definitions(const Agent& agent);

// As the model sent it: with its own ids, and without opaque fields.
[[nodiscard]] Json assistant_message(const ModelReplied& reply);

// Parses what a server sent. Half a surrogate pair is legal JSON that Boost rejects, so it stays an
// escape in the text: in a call's arguments, that then fails the call and not the reply.
[[nodiscard]] std::optional<Json> parse_wire_json(std::string_view text);

// A message's content is a string, or a list of parts.
[[nodiscard]] std::string content_text(const Json& content);

class ChatReply final : public ReplyReader {
 public:
  // Each returns the text that it adds.
  std::string add(const Json& completion) override;
  std::string add_message(const Json& message, bool whole);

  [[nodiscard]] bool has_ending() const override {
    return !finish_reason_.empty() || failure_.has_value();
  }
  [[nodiscard]] bool has_message() const override { return has_message_; }
  void set_finish_reason(const std::string& reason);

  [[nodiscard]] ModelOutcome finish(const std::string& origin) const override;

 private:
  struct StatedCall {
    ProposedCall call;  // Without its arguments.
    StreamedArguments arguments;
    std::optional<std::int64_t> index;
    std::size_t fragments = 0;
  };

  std::string add_restated_message(const Json& message);
  void add_call(const Json& fragment, bool whole);
  [[nodiscard]] std::vector<ProposedCall> distinct_calls() const;
  [[nodiscard]] bool is_whole_object(const std::string& arguments);

  ModelReplied reply_;  // Without its calls.
  std::vector<StatedCall> calls_;
  std::map<std::int64_t, std::size_t> call_at_index_;
  std::map<std::string, std::string> reasoning_;
  Json::Array reasoning_details_;
  Json::Array thinking_;
  std::string finish_reason_;
  std::string native_reason_;  // OpenRouter passes on the provider's own.
  std::string refusal_;
  std::size_t bytes_parsed_ = 0;
  bool has_message_ = false;
  bool from_server_ = false;  // A recording or a transcript has made each call that it lists.
  bool streamed_ = false;
  bool gives_reasons_ = false;  // The field has come, if only as null.
  std::optional<ModelFailure> failure_;
};

}  // namespace perdure
