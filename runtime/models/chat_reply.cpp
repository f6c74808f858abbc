#include <algorithm>

#include "runtime/models/chat_completions.hpp"
#include "runtime/models/wire.hpp"
#include "support/surrogates.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t most_fields = 64;  // Of a block of reasoning, which has five or six.

Usage usage_of(const Json& usage) {
  return {.input = count_of(usage["prompt_tokens"]),
          .cached = std::max(count_of(usage["prompt_tokens_details"]["cached_tokens"]),
                             count_of(usage["prompt_cache_hit_tokens"])),
          .output = count_of(usage["completion_tokens"]),
          .written = count_of(usage["prompt_tokens_details"]["cache_write_tokens"])};
}

// OpenRouter streams a block of reasoning in fragments, and its signature holds only for the whole.
// They all have one index, so a block ends with its type or its signature.
Json::Array joined(const Json::Array& fragments) {
  Json::Array blocks;
  for (auto next = fragments.begin(); next != fragments.end();) {
    Json block = *next++;
    const std::string type = block["type"].text();
    if (type == "reasoning.text" || type == "reasoning.summary") {
      const std::string field = type.substr(type.find('.') + 1);
      std::string text = block[field].text();
      for (; next != fragments.end() && (*next)["type"].text() == type &&
             block.members().size() <= most_fields && next->members().size() <= most_fields &&
             block["signature"].text().empty();
           ++next) {
        text += (*next)[field].text();
        for (const auto& [key, value] : next->members()) {
          if (block[key].text().empty()) {
            block.set(key, value);
          }
        }
      }
      block.set(field, std::move(text));
    }
    blocks.push_back(std::move(block));
  }
  return blocks;
}

}  // namespace

std::string content_text(const Json& content) {
  std::string text = content.text();
  for (const Json& part : content.items()) {
    text += part["type"].text() == "text" ? part["text"].text() : "";
  }
  return text;
}

std::optional<Json> parse_wire_json(std::string_view text) {
  return parse_json(mend_json(text, LoneSurrogate::as_text));
}

std::string ChatReply::add(const Json& completion) {
  const Json::Array& choices = completion["choices"].items();
  const Json& choice = choices.empty() ? completion["choices"] : choices.front();
  if (!completion["error"].is_null() || completion["object"].text() == "error") {
    failure_ = classify_failure(200, serialize(completion));
  } else if (!choice["error"].is_null() || choice["finish_reason"].text() == "error") {
    failure_ = classify_failure(200, serialize(choice));
  }
  if (completion["usage"].is_object()) {
    reply_.usage = usage_of(completion["usage"]);
  }
  set_finish_reason(choice["finish_reason"].text());
  const bool whole = !choice["delta"].is_object();
  return add_message(choice[whole ? "message" : "delta"], whole);
}

std::string ChatReply::add_message(const Json& message, bool whole) {
  has_message_ = has_message_ || message.is_object();
  for (const char* field : {"reasoning_content", "reasoning"}) {
    if (message[field].is_string()) {
      reasoning_[field] += message[field].text();
    }
  }
  std::ranges::copy(message["reasoning_details"].items(), std::back_inserter(reasoning_details_));
  streamed_ = streamed_ || !whole;
  for (const Json& fragment : message["tool_calls"].items()) {
    add_call(fragment, whole);
  }
  refused_ = refused_ || !message["refusal"].text().empty();
  std::string text = content_text(message["content"]) + message["refusal"].text();
  reply_.text += text;
  return text;
}

void ChatReply::set_finish_reason(const std::string& reason) {
  if (!reason.empty()) {
    finish_reason_ = reason;
  }
}

// Gemini omits `index`, and some servers give every call index 0. So a fragment also starts a call
// if it names a tool after a call that has its name, and is not plainly that call again.
void ChatReply::add_call(const Json& fragment, bool whole) {
  const Json& function = fragment["function"];
  const std::string& id = fragment["id"].text();
  const std::string& name = function["name"].text();
  const std::optional<std::int64_t> index = fragment["index"].integer();
  std::vector<ProposedCall>& calls = reply_.calls;

  const auto known = index ? call_at_index_.find(*index) : call_at_index_.end();
  const bool continues = !whole && (index ? known != call_at_index_.end() : !calls.empty());
  std::size_t at = calls.size();
  if (continues) {
    at = index ? known->second : calls.size() - 1;
  }
  if (continues && !name.empty() && !calls[at].tool.empty()) {
    const bool same = id.empty() ? index && name == calls[at].tool : id == calls[at].model_id;
    const bool next_object =
        as_text(function["arguments"]).starts_with('{') && is_whole_object(calls[at].arguments);
    at = same && !next_object ? at : calls.size();
  }
  if (at == max_calls) {
    failure_ = too_many_calls();
    return;
  }
  calls.resize(std::max(calls.size(), at + 1));
  if (index) {
    call_at_index_[*index] = at;
  }
  ProposedCall& call = calls[at];
  call.model_id = id.empty() ? call.model_id : id;
  call.tool = name.empty() ? call.tool : name;
  call.arguments += function["arguments"].is_null() ? "" : as_text(function["arguments"]);
  if (fragment["extra_content"].is_object()) {
    call.opaque = serialize(Json::Object{{"extra_content", fragment["extra_content"]}});
  }
}

// Any number of fragments may ask, so all that is parsed for them has a bound.
bool ChatReply::is_whole_object(const std::string& arguments) {
  if (!trim(arguments).ends_with('}')) {
    return false;
  }
  bytes_parsed_ += arguments.size();
  return bytes_parsed_ <= max_response_bytes && parse_json(arguments).has_value();
}

ModelOutcome ChatReply::finish(const std::string& origin) const {
  if (failure_) {
    return *failure_;
  }
  ModelReplied reply = reply_;
  if (finish_reason_ == "length" || finish_reason_ == "model_length") {
    reply.finish = Finish::cut_off;
  } else if (finish_reason_ == "content_filter" || refused_) {
    reply.finish = Finish::refused;
  }
  Json opaque;
  for (const auto& [field, text] : reasoning_) {
    opaque.set(field, text);
  }
  if (!reasoning_details_.empty()) {
    opaque.set("reasoning_details", streamed_ ? joined(reasoning_details_) : reasoning_details_);
  }
  reply.opaque = opaque.is_null() ? "" : serialize(opaque);
  reply.origin = origin;
  return reply;
}

}  // namespace perdure
