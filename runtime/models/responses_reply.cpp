#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "runtime/models/pieces.hpp"
#include "runtime/models/responses.hpp"
#include "runtime/models/wire.hpp"

namespace perdure {
namespace {

// The server has stored nothing, so an item that is only an id cannot be sent back.
bool holds_reasoning(const Json& item) {
  return item["type"].text() == "reasoning" &&
         (!item["encrypted_content"].text().empty() || !item["content"].items().empty());
}

bool refuses(const Json& item) {
  return std::ranges::any_of(item["content"].items(),
                             [](const Json& part) { return part["type"].text() == "refusal"; });
}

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
  const bool answered = std::ranges::any_of(
      items, [](const Json& item) { return item["phase"].text() == "final_answer"; });
  const std::vector<std::string_view> returned = reasoned
                                                     ? std::vector<std::string_view>{"id", "phase"}
                                                     : std::vector<std::string_view>{"phase"};
  std::vector<Piece> pieces;
  for (const Json& item : items) {
    const std::string& type = item["type"].text();
    if (holds_reasoning(item)) {
      pieces.push_back({Piece::Kind::kept, fields_of(item, {"type", "id", "summary", "content",
                                                            "encrypted_content"})});
    } else if (type == "message" && answered && item["phase"].text() == "commentary") {
      pieces.push_back({Piece::Kind::kept, item});  // It is no part of the answer.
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
      return event["delta"].text();
    }
    if (type == "response.output_item.done") {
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
  [[nodiscard]] bool has_ending() const override { return ended_; }

  [[nodiscard]] ModelOutcome finish(const std::string& origin) const override {
    if (failure_) {
      return *failure_;
    }
    ModelReplied reply = reply_;
    reply.origin = origin;
    return with_pieces(std::move(reply), pieces_of(items_), "\n\n");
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
    if (response["incomplete_details"]["reason"].text() == "content_filter" ||
        std::ranges::any_of(items_, refuses)) {
      reply_.finish = Finish::refused;
    } else if (status == "incomplete") {
      reply_.finish = Finish::cut_off;
    }
    const Json& usage = response["usage"];
    reply_.usage = {.input = count_of(usage["input_tokens"]),
                    .cached = count_of(usage["input_tokens_details"]["cached_tokens"]),
                    .output = count_of(usage["output_tokens"]),
                    .written = count_of(usage["input_tokens_details"]["cache_write_tokens"])};
  }

  ModelReplied reply_;
  Json::Array items_;
  std::set<std::string> stated_;  // Each item with its index, as one may come twice.
  bool ended_ = false;
  std::optional<ModelFailure> failure_;
};

}  // namespace

std::unique_ptr<ReplyReader> responses_reader() { return std::make_unique<ResponsesReply>(); }

}  // namespace perdure
