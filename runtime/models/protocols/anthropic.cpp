// Anthropic's Messages protocol: first its requests, then its replies.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "runtime/context/tally.hpp"
#include "runtime/models/protocols/answer_format.hpp"
#include "runtime/models/protocols/failures.hpp"
#include "runtime/models/protocols/pieces.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/services.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A server refuses a max_tokens above the model's own limit, and that of Claude Opus 4 is this.
constexpr std::size_t usual_max_tokens = 32'000;
constexpr std::size_t least_thinking_budget = 1024;
constexpr std::size_t marked_passages = 2;

void add_text(Json::Array& blocks, std::string_view text) {
  if (!trim(text).empty()) {
    blocks.emplace_back(Json::Object{{"type", "text"}, {"text", text}});
  }
}

Json image_block(const Image& image) {
  const Json source =
      Json::Object{{"type", "base64"}, {"media_type", image.media_type}, {"data", image.base64}};
  return Json::Object{{"type", "image"}, {"source", source}};
}

Json result_block(const std::string& id, const CallFinished& result) {
  Json::Array content;
  add_text(content, wire_output(result));
  std::ranges::transform(result.images, std::back_inserter(content), image_block);
  Json block =
      Json::Object{{"type", "tool_result"},
                   {"tool_use_id", id},
                   {"content", result.images.empty() ? Json(wire_output(result)) : Json(content)}};
  if (result.outcome != Outcome::succeeded) {
    block.set("is_error", true);
  }
  return block;
}

Json wire_message(std::string_view role, Json::Array blocks) {
  Json message = Json::Object{{"role", role}};
  message.set("content", std::move(blocks));
  return message;
}

// The model's message. The blocks of its results go to `results`.
Json wire_reply(const Exchange& exchange, const std::vector<Piece>& pieces, Json::Array& results) {
  Json::Array blocks;
  for (const Piece& piece : pieces) {
    if (piece.kind == Piece::Kind::kept) {
      blocks.push_back(piece.fields);
    } else if (piece.kind == Piece::Kind::text) {
      add_text(blocks, piece.text);
    } else {
      blocks.emplace_back(Json::Object{{"type", "tool_use"},
                                       {"id", piece.call.id},
                                       {"name", piece.call.tool},
                                       {"input", parse_stored_json(piece.call.arguments)}});
      results.push_back(result_block(piece.call.id, *exchange.results.at(results.size())));
    }
  }
  return wire_message("assistant", std::move(blocks));
}

// Has the server cache the request up to the last of `blocks`.
void mark(Json::Array& blocks, const Prompt& prompt) {
  // At the top of a request, the user's would be a fifth marker. So it is the form of ours.
  const Json extra = stored_object(prompt.agent->model.value().extra);
  const Json* own = extra.find("cache_control");
  const Json marker = own != nullptr ? *own : Json::Object{{"type", "ephemeral"}};
  if (marker.is_object() && is_worth_caching(prompt) && !blocks.empty()) {
    blocks.back().set("cache_control", marker);
  }
}

// Thinking must not be dropped in the middle of a round of calls, which lasts until a reply has no
// call. So where it has to go, as after a fold, such a reply is put in to end the round.
bool ends_round(const Prompt& prompt, const Exchange& exchange) {
  return prompt.version > 1 && exchange.last_withheld && !exchange.results.empty();
}

// The user's side and the model's take turns, and the user's is first and last.
//
// Besides the one on the tools and the role, a request may have three markers. A fold keeps the
// first. The second is where the last request ended: a marker finds an entry only up to 20 blocks
// before it, and a turn with ten calls is longer.
Json::Array anthropic_messages(const Passage& passage, WireIds& ids) {
  const Prompt& prompt = passage.prompt;
  Json::Array messages;
  Json::Array blocks;
  if (const Exchange* answered = passage.answered) {
    messages.push_back(wire_reply(*answered, pieces_for(*answered, passage.origin, ids), blocks));
    if (ends_round(prompt, *answered)) {
      messages.push_back(wire_message("user", std::exchange(blocks, {})));
      Json::Array ending;
      add_text(ending, "I have the results, and will go on from here.");
      messages.push_back(wire_message("assistant", std::move(ending)));
    }
  }
  if (const Exchange* next = passage.next) {
    for (const Image* image : next->images) {
      blocks.push_back(image_block(*image));
    }
    std::string_view input = next->input;
    if (passage.answered == nullptr && prompt.lasting > 0) {
      add_text(blocks, input.substr(0, prompt.lasting));
      input.remove_prefix(std::min(prompt.lasting, input.size()));
      mark(blocks, prompt);
    }
    add_text(blocks, input);
  }
  if (blocks.empty()) {
    // Newer models refuse a request that ends with their own words.
    const bool goes_on = passage.next == nullptr ||
                         (passage.answered != nullptr && ends_round(prompt, *passage.answered));
    add_text(blocks, goes_on ? "Go on." : "(empty)");
  }
  if (passage.later < marked_passages) {
    mark(blocks, prompt);
  }
  messages.push_back(wire_message("user", std::move(blocks)));
  return messages;
}

// Whether the turn in progress starts with thinking. Anthropic's lasts until a reply has no call.
bool thought_first(const Prompt& prompt) {
  const Exchange* first = nullptr;
  for (const Exchange& exchange : prompt.exchanges) {
    const bool is_last = exchange.results.empty() || ends_round(prompt, exchange);
    if (exchange.reply != nullptr && (first == nullptr || is_last)) {
      first = is_last ? nullptr : &exchange;
    }
  }
  if (first == nullptr) {
    return true;
  }
  WireIds ids;
  const std::vector<Piece> pieces = pieces_for(*first, origin_of(prompt.agent->model.value()), ids);
  return !pieces.empty() && pieces.front().kind == Piece::Kind::kept;
}

// Thinking with a budget has to start a turn, and cannot once that turn's thinking is withheld or
// is another model's. Anthropic then serves the request without it, and older servers refuse.
// Adaptive thinking has no such rule. The budget has to be below max_tokens, also for a summary.
Json usable_thinking(Json thinking, std::size_t max_tokens, const Prompt& prompt) {
  if (thinking["type"].text() != "enabled") {
    return thinking;
  }
  if (count_of(thinking["budget_tokens"]) >= max_tokens) {
    thinking.set("budget_tokens", std::max(max_tokens / 2, least_thinking_budget));
  }
  return thought_first(prompt) && max_tokens > least_thinking_budget ? thinking : Json();
}

Json::Array anthropic_tools(const Agent& agent) {
  return map_to_vector(offered_tools(agent), [](const Tool& tool) -> Json {
    return Json::Object{{"name", tool.name},
                        {"description", tool.description},
                        {"input_schema", object_schema(tool)}};
  });
}

// With thinking, the server refuses a temperature and a forced call. It takes a temperature of up
// to 1, and not beside top_p.
void add_anthropic_sampling(Json& request, const Json& sampling, const Json& extra) {
  set_given(request, "stop_sequences", sampling["stop"]);
  const bool thinks =
      !extra["thinking"].is_null() && extra["thinking"]["type"].text() != "disabled";
  if (!thinks && extra["temperature"].is_null() && extra["top_p"].is_null()) {
    const Json& temperature = sampling["temperature"];
    set_given(request, "temperature", temperature.number() > 1.0 ? Json(1) : temperature);
    set_given(request, "top_p", temperature.is_null() ? sampling["top_p"] : Json());
  }
  Json choice;
  if (const Json& wanted = sampling["tool_choice"]; !thinks && !wanted.is_null()) {
    choice.set("type", wanted.is_object() ? "tool" : "any");
    set_given(choice, "name", wanted["function"]["name"]);
  }
  if (sampling["parallel_tool_calls"] == Json(false)) {
    choice.set("type", choice.is_null() ? Json("auto") : choice["type"]);
    choice.set("disable_parallel_tool_use", true);
  }
  set_given(request, "tool_choice", choice);
}

Json anthropic_options(const Prompt& prompt) {
  const ModelSettings& model = prompt.agent->model.value();
  const Json sampling = sampling_for(prompt);
  std::size_t max_tokens = std::max(model.max_output_tokens, count_of(sampling["max_tokens"]));
  if (max_tokens == 0) {
    max_tokens =
        output_limit(model, std::min(window_of(model, {prompt.window}) / 4, usual_max_tokens));
  }
  Json request = dialect_of(model).names_model_in_path
                     ? Json::Object{{"anthropic_version", "vertex-2023-10-16"}}
                     : Json::Object{{"model", model.name}};
  request.set("stream", model.stream);
  request.set("max_tokens", max_tokens);
  const Json extra = stored_object(model.extra);
  add_anthropic_sampling(request, sampling, extra);
  for (const auto& [key, value] : extra.members()) {
    if (key == "thinking") {
      if (Json thinking = usable_thinking(value, max_tokens, prompt); !thinking.is_null()) {
        request.set(key, std::move(thinking));
      }
    } else if (key != "cache_control") {
      request.set(key, value);
    }
  }
  add_within(request, "output_config", "format", anthropic_answer_format(prompt));
  return request;
}

Json anthropic_preamble(const Prompt& prompt) {
  Json::Array tools = anthropic_tools(*prompt.agent);
  Json::Array system;
  add_text(system, prompt.role);
  mark(system.empty() ? tools : system, prompt);
  Json request;
  if (!tools.empty()) {
    request.set("tools", std::move(tools));
  }
  if (!system.empty()) {
    request.set("system", std::move(system));
  }
  return request;
}

// Replies.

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

Usage anthropic_usage(const Json& usage) {
  const std::size_t read = count_of(usage["cache_read_input_tokens"]);
  const std::size_t written = count_of(usage["cache_creation_input_tokens"]);
  return {.input = count_of(usage["input_tokens"]) + read + written,
          .cached = read,
          .output = count_of(usage["output_tokens"]),
          .written = written};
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
  [[nodiscard]] bool has_ending() const override {
    return !stop_reason_.empty() || failure_.has_value();
  }

  [[nodiscard]] ModelOutcome finish(const std::string& origin) const override {
    ModelReplied reply{.origin = origin};
    reply.usage = anthropic_usage(usage_) + compaction_;
    if (failure_) {
      return with_usage(*failure_, reply.usage);
    }
    std::vector<Piece> pieces;
    for (const auto& [index, block] : blocks_) {
      if (block.start.is_object()) {
        pieces.push_back(piece_of(block));
      }
    }
    return with_ending(with_pieces(std::move(reply), pieces, ""), stop_reason_, stop_detail_);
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
      std::vector<std::string> parts = {status["stop_details"]["category"].text(),
                                        status["stop_details"]["explanation"].text()};
      std::erase(parts, "");
      stop_detail_ = join(parts, ": ");
    }
    if (usage["iterations"].is_array()) {
      compaction_ = {};
    }
    for (const Json& iteration : usage["iterations"].items()) {
      if (iteration["type"].text() == "compaction") {
        compaction_ = compaction_ + anthropic_usage(iteration);
      }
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
  Usage compaction_;  // It is billed, but is not in the totals.
  std::string stop_reason_;
  std::string stop_detail_;
  bool has_message_ = false;
  std::optional<ModelFailure> failure_;
};

}  // namespace

RequestForm anthropic_request() {
  return {.options = anthropic_options,
          .preamble = anthropic_preamble,
          .list = "messages",
          .messages = anthropic_messages,
          .unsettled = marked_passages};
}

std::unique_ptr<ReplyReader> anthropic_reader() { return std::make_unique<AnthropicReply>(); }

}  // namespace perdure
