#include <map>
#include <optional>

#include "runtime/models/anthropic.hpp"
#include "runtime/models/pieces.hpp"
#include "runtime/models/restatement.hpp"
#include "runtime/models/wire.hpp"

namespace perdure {
namespace {

constexpr std::size_t most_streamed_fields = 16;  // Of a block, which has one or two.

struct Block {
  Json start;
  std::map<std::string, std::string> added;  // By deltas, to each field.
  StreamedArguments input;
  bool started_again = false;  // So further deltas say again what the block has.
};

Piece piece_of(const Block& block) {
  Json whole = block.start;
  for (const auto& [field, text] : block.added) {
    whole.set(field, block.start[field].text() + text);
  }
  std::string arguments = block.input.text();
  if (!arguments.empty() && block.start["type"].text() != "tool_use") {
    whole.set("input", parse_json(arguments).value_or(Json::Object{}));  // Of a server's own tool.
  }
  const std::string& type = whole["type"].text();
  if (type == "text") {
    return {.kind = Piece::Kind::text, .text = whole["text"].text()};
  }
  if (type != "tool_use") {
    return {Piece::Kind::kept, whole};
  }
  if (arguments.empty()) {
    arguments = whole["input"].is_null() ? "{}" : serialize(whole["input"]);
  }
  return {.kind = Piece::Kind::call,
          .call = {.tool = whole["name"].text(),
                   .arguments = std::move(arguments),
                   .model_id = whole["id"].text()}};
}

class AnthropicReply final : public ReplyReader {
 public:
  std::string add(const Json& event) override {
    const std::string& type = event["type"].text();
    const std::int64_t index = event["index"].integer().value_or(0);
    if (type == "error" || !event["error"].is_null()) {
      failure_ = classify_failure(200, serialize(event));
    } else if (type == "content_block_start") {
      blocks_[index].started_again = blocks_[index].start.is_object();
      blocks_[index].start = event["content_block"];
      return event["content_block"]["text"].text();
    } else if (type == "content_block_delta") {
      return add_delta(blocks_[index], event["delta"]);
    } else if (type == "message_delta") {
      add_status(event["delta"], event["usage"]);
    } else {
      add_message(type == "message_start" ? event["message"] : event);
    }
    return {};
  }

  [[nodiscard]] bool has_message() const override { return has_message_; }
  [[nodiscard]] bool has_ending() const override { return !stop_reason_.empty(); }

  [[nodiscard]] ModelOutcome finish(const std::string& origin) const override {
    if (failure_) {
      return *failure_;
    }
    ModelReplied reply{.origin = origin};
    if (stop_reason_ == "max_tokens" || stop_reason_ == "model_context_window_exceeded") {
      reply.finish = Finish::cut_off;
    } else if (stop_reason_ == "refusal") {
      reply.finish = Finish::refused;
    }
    const std::size_t read = count_of(usage_["cache_read_input_tokens"]);
    const std::size_t written = count_of(usage_["cache_creation_input_tokens"]);
    reply.usage = {.input = count_of(usage_["input_tokens"]) + read + written,
                   .cached = read,
                   .output = count_of(usage_["output_tokens"]),
                   .written = written};
    std::vector<Piece> pieces;
    for (const auto& [index, block] : blocks_) {
      if (block.start.is_object()) {
        pieces.push_back(piece_of(block));
      }
    }
    return with_pieces(std::move(reply), pieces, "");
  }

 private:
  // Each kind of delta names the field that it continues.
  static std::string add_delta(Block& block, const Json& delta) {
    if (block.started_again) {
      block = {block.start};
    }
    block.input.add(delta["partial_json"].text());
    for (const auto& [field, value] : delta.members()) {
      if (field != "type" && field != "partial_json" && value.is_string() &&
          (block.added.size() < most_streamed_fields || block.added.contains(field))) {
        block.added[field] += value.text();
      }
    }
    return delta["text"].text();
  }

  void add_message(const Json& message) {
    if (!message["content"].is_array()) {
      return;
    }
    has_message_ = true;
    // Some streams end with the whole message.
    if (const Json::Array& content = message["content"].items(); content.size() >= blocks_.size()) {
      blocks_.clear();
      for (const Json& block : content) {
        blocks_.emplace(std::ssize(blocks_), Block{block});
      }
    }
    add_status(message, message["usage"]);
  }

  // Later counts are totals, and may leave out those that have not changed.
  void add_status(const Json& status, const Json& usage) {
    if (status["stop_reason"].is_string()) {
      stop_reason_ = status["stop_reason"].text();
    }
    for (const char* name : {"input_tokens", "output_tokens", "cache_read_input_tokens",
                             "cache_creation_input_tokens"}) {
      if (usage[name].is_number()) {
        usage_.set(name, usage[name]);
      }
    }
  }

  std::map<std::int64_t, Block> blocks_;
  Json usage_;
  std::string stop_reason_;
  bool has_message_ = false;
  std::optional<ModelFailure> failure_;
};

}  // namespace

std::unique_ptr<ReplyReader> anthropic_reader() { return std::make_unique<AnthropicReply>(); }

}  // namespace perdure
