// OpenAI's Responses protocol, without state on the server: each request holds the whole history.

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/models/protocols/answer_format.hpp"
#include "runtime/models/protocols/failures.hpp"
#include "runtime/models/protocols/pieces.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Json content_of(std::string_view text, const std::vector<const Image*>& images) {
  if (images.empty()) {
    return text;
  }
  Json::Array parts;
  if (!text.empty()) {
    parts.emplace_back(Json::Object{{"type", "input_text"}, {"text", text}});
  }
  for (const Image* image : images) {
    parts.emplace_back(
        Json::Object{{"type", "input_image"}, {"image_url", data_url(*image)}, {"detail", "auto"}});
  }
  return parts;
}

// With an id it has to have the form in which it came.
Json message_item(const Piece& piece) {
  Json item = Json::Object{{"type", "message"}, {"role", "assistant"}, {"content", piece.text}};
  if (piece.fields["id"].is_string()) {
    item.set("status", "completed");
    item.set("content",
             Json::Array{Json::Object{
                 {"type", "output_text"}, {"text", piece.text}, {"annotations", Json::Array{}}}});
  }
  return item;
}

Json output_item(const std::string& id, const CallFinished& result) {
  const std::vector<const Image*> images =
      map_to_vector(result.images, [](const Image& image) { return &image; });
  return Json::Object{{"type", "function_call_output"},
                      {"call_id", id},
                      {"output", content_of(wire_output(result), images)}};
}

void add_reply(Json::Array& items, const Exchange& exchange, const std::vector<Piece>& pieces) {
  Json::Array outputs;
  for (const Piece& piece : pieces) {
    Json item;
    if (piece.kind == Piece::Kind::text) {
      item = message_item(piece);
    } else if (piece.kind == Piece::Kind::call) {
      item = Json::Object{{"type", "function_call"},
                          {"call_id", piece.call.id},
                          {"name", piece.call.tool},
                          {"arguments", piece.call.arguments}};
      outputs.push_back(output_item(piece.call.id, *exchange.results.at(outputs.size())));
    }
    add_members(item, piece.fields);
    items.push_back(std::move(item));
  }
  std::ranges::move(outputs, std::back_inserter(items));
}

Json::Array wire_input(const Passage& passage, WireIds& ids) {
  Json::Array items;
  if (passage.answered != nullptr) {
    add_reply(items, *passage.answered, pieces_for(*passage.answered, passage.origin, ids));
  }
  if (const Exchange* next = passage.next;
      next != nullptr && (!next->input.empty() || !next->images.empty())) {
    items.emplace_back(Json::Object{
        {"type", "message"}, {"role", "user"}, {"content", content_of(next->input, next->images)}});
  }
  return items;
}

// Unless told otherwise the server makes a schema strict, and with that every property required.
Json::Array wire_tools(const Agent& agent) {
  return map_to_vector(offered_tools(agent), [](const Tool& tool) -> Json {
    return Json::Object{{"type", "function"},
                        {"name", tool.name},
                        {"description", tool.description},
                        {"parameters", object_schema(tool)},
                        {"strict", false}};
  });
}

void add_sampling(Json& request, const Json& sampling, const Json& extra) {
  constexpr std::size_t least_output_tokens = 16;
  if (const std::size_t most = count_of(sampling["max_tokens"])) {
    request.set("max_output_tokens", std::max(most, least_output_tokens));
  }
  if (sampling["reasoning_effort"].is_string()) {
    request.set("reasoning", Json::Object{{"effort", sampling["reasoning_effort"]}});
  }
  // A model that reasons refuses these two.
  const Json& effort = (extra["reasoning"].is_null() ? request : extra)["reasoning"]["effort"];
  if (effort.is_null() || effort.text() == "none") {
    set_given(request, "temperature", sampling["temperature"]);
    set_given(request, "top_p", sampling["top_p"]);
  }
  const Json& choice = sampling["tool_choice"];
  set_given(request, "tool_choice",
            choice.is_object()
                ? Json::Object{{"type", "function"}, {"name", choice["function"]["name"]}}
                : choice);
  set_given(request, "parallel_tool_calls", sampling["parallel_tool_calls"]);
}

Json responses_options(const Prompt& prompt) {
  const ModelSettings& model = prompt.agent->model.value();
  Json request = Json::Object{{"model", model.name},
                              {"stream", model.stream},
                              {"store", false},
                              {"include", Json::Array{"reasoning.encrypted_content"}}};
  if (model.max_output_tokens > 0) {
    request.set("max_output_tokens", model.max_output_tokens);
  }
  const Json extra = stored_object(model.extra);
  add_sampling(request, sampling_for(prompt), extra);
  add_members(request, extra);
  if (const Json wanted = openai_answer_format(prompt); !wanted.is_null()) {
    Json format = Json::Object{{"type", "json_schema"}};
    add_members(format, wanted);
    add_within(request, "text", "format", format);
  }
  return request;
}

Json responses_preamble(const Prompt& prompt) {
  Json request;
  if (!prompt.agent->tools.empty()) {
    request.set("tools", wire_tools(*prompt.agent));
  }
  if (!trim(prompt.role).empty()) {
    request.set("instructions", prompt.role);
  }
  return request;
}

// Replies.

// The server has stored nothing, so an item that is only an id cannot be sent back.
bool holds_reasoning(const Json& item) {
  return item["type"].text() == "reasoning" &&
         (!item["encrypted_content"].text().empty() || !item["content"].items().empty());
}

// Nothing unless the model refuses.
std::optional<std::string> refusal_in(const Json::Array& items) {
  for (const Json& item : items) {
    for (const Json& part : item["content"].items()) {
      if (part["type"].text() == "refusal") {
        return part["refusal"].text();
      }
    }
  }
  return std::nullopt;
}

bool is_commentary(const Json& item) { return item["phase"].text() == "commentary"; }

// Null if the item has none of them.
Json fields_of(const Json& item, const std::vector<std::string_view>& names) {
  Json fields;
  for (const std::string_view name : names) {
    if (!item[name].is_null()) {
      fields.set(name, item[name]);
    }
  }
  return fields;
}

// The server refuses an id whose reasoning is missing, and reasoning whose next item is.
std::vector<Piece> pieces_of(const Json::Array& items) {
  const bool reasoned = std::ranges::any_of(items, holds_reasoning);
  // Commentary is never the answer. It is the reply's text only where calls alone come with it.
  const auto is_call = [](const Json& item) { return item["type"].text() == "function_call"; };
  const auto is_answer = [](const Json& item) {
    return item["type"].text() == "message" && !is_commentary(item);
  };
  const bool shows_commentary =
      std::ranges::any_of(items, is_call) && std::ranges::none_of(items, is_answer);
  const std::vector<std::string_view> returned = reasoned
                                                     ? std::vector<std::string_view>{"id", "phase"}
                                                     : std::vector<std::string_view>{"phase"};
  std::vector<Piece> pieces;
  for (const Json& item : items) {
    const std::string& type = item["type"].text();
    if (holds_reasoning(item)) {
      pieces.push_back({Piece::Kind::kept, fields_of(item, {"type", "id", "summary", "content",
                                                            "encrypted_content"})});
    } else if (type == "message" && is_commentary(item) && !shows_commentary) {
      pieces.push_back({Piece::Kind::kept, item});
    } else if (type == "message") {
      pieces.push_back({Piece::Kind::text, fields_of(item, returned)});
      for (const Json& part : item["content"].items()) {
        pieces.back().text += part["text"].text() + part["refusal"].text();
      }
    } else if (type == "function_call") {
      pieces.push_back({.kind = Piece::Kind::call,
                        .fields = fields_of(item, returned),
                        .call = {.tool = item["name"].text(),
                                 .arguments = as_text(item["arguments"]),
                                 .model_id = item["call_id"].text()}});
    }
  }
  return pieces;
}

class ResponsesReply final : public ReplyReader {
 public:
  // Deltas are only for display, since each item comes again when it is done.
  std::string add(const Json& event) override {
    const std::string& type = event["type"].text();
    if (type == "response.output_text.delta" || type == "response.refusal.delta") {
      return in_commentary_ ? "" : event["delta"].text();
    }
    if (type == "response.output_item.added") {
      in_commentary_ = is_commentary(event["item"]);
    } else if (type == "response.output_item.done") {
      if (stated_.insert(serialize(Json::Array{event["output_index"], event["item"]})).second) {
        items_.push_back(event["item"]);
      }
    } else if (type == "response.completed" || type == "response.incomplete" ||
               type == "response.failed") {
      end(event["response"]);
    } else if (type == "error" || !event["error"].is_null()) {
      fail(event["error"].is_null() ? event : event["error"]);
    } else if (event["output"].is_array()) {
      end(event);
    }
    return {};
  }

  [[nodiscard]] bool has_message() const override { return ended_; }
  [[nodiscard]] bool has_ending() const override { return ended_ || failure_.has_value(); }

  [[nodiscard]] ModelOutcome finish(const std::string& origin) const override {
    if (failure_) {
      return with_usage(*failure_, usage_);
    }
    const std::optional<std::string> refusal = refusal_in(items_);
    return with_ending(with_pieces({.usage = usage_, .origin = origin}, pieces_of(items_), "\n\n"),
                       refusal ? "refusal" : ending_, refusal.value_or(""));
  }

 private:
  // A response repeats the request's instructions and tools, whose words must not class the error.
  void fail(const Json& error) {
    failure_ = classify_failure(200, serialize(Json::Object{{"error", error}}));
  }

  void end(const Json& response) {
    if (std::exchange(ended_, true)) {
      return;
    }
    const std::string& status = response["status"].text();
    if (!response["error"].is_null() || status == "failed" || status == "cancelled") {
      fail(response["error"].is_null() ? Json("the response is " + status) : response["error"]);
    }
    if (response["output"].items().size() > items_.size()) {
      items_ = response["output"].items();
    }
    // Some servers give no status, or no reason.
    ending_ = response["incomplete_details"]["reason"].text();
    if (ending_.empty() && status == "incomplete") {
      ending_ = "max_output_tokens";
    } else if (ending_.empty()) {
      ending_ = status.empty() ? "completed" : status;
    }
    const Json& usage = response["usage"];
    usage_ = {.input = count_of(usage["input_tokens"]),
              .cached = count_of(usage["input_tokens_details"]["cached_tokens"]),
              .output = billed_output(usage, "input_tokens", "output_tokens"),
              .written = count_of(usage["input_tokens_details"]["cache_write_tokens"])};
  }

  Usage usage_;
  std::string ending_;
  Json::Array items_;
  std::set<std::string> stated_;  // Each item with its index, as one may come twice.
  bool ended_ = false;
  bool in_commentary_ = false;
  std::optional<ModelFailure> failure_;
};

}  // namespace

RequestForm responses_request() {
  return {.options = responses_options,
          .preamble = responses_preamble,
          .list = "input",
          .messages = wire_input};
}

std::unique_ptr<ReplyReader> responses_reader() { return std::make_unique<ResponsesReply>(); }

}  // namespace perdure
