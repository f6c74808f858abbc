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
  from_server_ = true;
  if (whole && streamed_) {
    return add_restated_message(choice["message"]);
  }
  return add_message(choice[whole ? "message" : "delta"], whole);
}

// Some streams end with the whole message, which adds only what the deltas left out.
std::string ChatReply::add_restated_message(const Json& message) {
  const Json::Array& calls = message["tool_calls"].items();
  if (calls.size() >= calls_.size()) {
    calls_.clear();
    call_at_index_.clear();
    for (const Json& call : calls) {
      add_call(call, true);
    }
  }
  std::string text = content_text(message["content"]);
  text.erase(0, text.starts_with(reply_.text) ? reply_.text.size() : 0);
  reply_.text += text;
  return text;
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
  const std::string arguments =
      function["arguments"].is_null() ? "" : as_text(function["arguments"]);

  const auto known = index ? call_at_index_.find(*index) : call_at_index_.end();
  const bool continues = !whole && (index ? known != call_at_index_.end() : !calls_.empty());
  std::size_t at = calls_.size();
  if (continues) {
    at = index ? known->second : calls_.size() - 1;
  }
  if (continues && !name.empty() && !calls_[at].call.tool.empty()) {
    const ProposedCall& last = calls_[at].call;
    const bool same = id.empty() ? index && name == last.tool : id == last.model_id;
    const bool next_object =
        arguments.starts_with('{') && is_whole_object(calls_[at].arguments.joined());
    at = same && !next_object ? at : calls_.size();
  }
  if (at == 2 * max_calls) {  // Each may be stated twice.
    failure_ = too_many_calls();
    return;
  }
  calls_.resize(std::max(calls_.size(), at + 1));
  if (index) {
    call_at_index_[*index] = at;
  }
  calls_[at].index = index;
  calls_[at].arguments.add(arguments);
  ++calls_[at].fragments;
  ProposedCall& call = calls_[at].call;
  call.model_id = id.empty() ? call.model_id : id;
  call.tool = name.empty() ? call.tool : name;
  if (fragment["extra_content"].is_object()) {
    call.opaque = serialize(Json::Object{{"extra_content", fragment["extra_content"]}});
  }
}

// Two statements may be of one call if they have one id. Without ids they may if they have one
// index, or if the second says at once what the first said in fragments.
std::vector<ProposedCall> ChatReply::distinct_calls() const {
  const auto may_be_one = [&](const StatedCall& first, const StatedCall& again) {
    if (!first.call.model_id.empty() && !again.call.model_id.empty()) {
      return first.call.model_id == again.call.model_id;
    }
    if (first.index && again.index) {
      return streamed_ && first.index == again.index;
    }
    return first.fragments > 1 && again.fragments == 1;
  };
  std::vector<const StatedCall*> firsts;
  std::vector<ProposedCall> calls;
  for (const StatedCall& stated : calls_) {
    ProposedCall call = stated.call;
    call.arguments = stated.arguments.text();
    bool is_new = true;
    for (std::size_t i = 0; from_server_ && is_new && i < calls.size(); ++i) {
      is_new = !may_be_one(*firsts[i], stated) || !merge_restated(calls[i], call);
    }
    if (is_new) {
      firsts.push_back(&stated);
      calls.push_back(std::move(call));
    }
  }
  return calls;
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
  reply.calls = distinct_calls();
  if (reply.calls.size() > max_calls) {
    return too_many_calls();
  }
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
