#include "runtime/models/protocols/text_calls.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "runtime/models/protocols/call_formats.hpp"
#include "runtime/models/protocols/services.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view fence = "```";

std::string without_spaces(std::string_view text) {
  std::string bare(text);
  std::erase_if(bare, is_space);
  return bare;
}

bool is_copied(std::string_view calls, std::span<const Message> seen) {
  const std::string bare =
      without_spaces(replace_all(replace_all(calls, "```json", ""), fence, ""));
  return std::ranges::any_of(seen, [&](const Message& message) {
    const auto* result = std::get_if<CallFinished>(&message.body);
    return result != nullptr && without_spaces(result->output).find(bare) != std::string::npos;
  });
}

// The makers' own services parse every call.
bool may_leave_calls(const ModelSettings& model) {
  const ModelService* service = service_at(model.base_url);
  return service == nullptr || service->provider == Provider::openai_chat;
}

bool is_set_off(std::string_view before, const WrittenCalls& written) {
  const bool has_words_before = !trim(before.substr(before.rfind('\n') + 1)).empty();
  const bool has_words_after = !trim(written.rest.substr(0, written.rest.find('\n'))).empty();
  return written.is_fenced || (has_words_before && has_words_after);
}

bool follows_unclear_reply(std::span<const Message> seen) {
  const auto last = std::ranges::find_if(seen.rbegin(), seen.rend(), [](const Message& message) {
    return std::holds_alternative<ModelReplied>(message.body);
  });
  return last != seen.rend() && std::get<ModelReplied>(last->body).finish == Finish::unclear;
}

}  // namespace

std::size_t CallFinder::find(std::string_view text) {
  for (; at_ < text.size(); ++at_) {
    const char c = text[at_];
    if (c == ' ' || c == '\t' || c == '\r') {
      continue;
    }
    const std::string_view rest = text.substr(at_);
    const bool starts_line = before_ == '\n';
    if (starts_line && c == '`' && fence.starts_with(rest)) {
      break;  // It is too early to tell.
    }
    const bool is_candidate = c == '`' ? !has_words_ : starts_line || (before_ != '`' && c != 'f');
    if (is_candidate && !in_code_ && !in_quote_ && may_start_call(rest, starts_line)) {
      break;
    }
    if (starts_line) {
      in_code_ = in_code_ != rest.starts_with(fence);
      in_quote_ = c == '>';
    }
    in_quote_ = in_quote_ && c != '\n';
    has_words_ = has_words_ || c != '\n';
    before_ = c;
  }
  return at_;
}

void read_calls_in_text(ModelReplied& reply, const Agent& agent, std::span<const Message> seen) {
  if (!reply.calls.empty() || reply.finish != Finish::complete || agent.tools.empty() ||
      !may_leave_calls(agent.model.value())) {
    return;
  }
  const std::string_view text = reply.text;
  const std::size_t start = CallFinder().find(text);
  WrittenCalls written = parse_written_calls(text.substr(start));
  const auto is_offered = [&](const ProposedCall& call) {
    return find_tool(agent, call.tool) != nullptr;
  };
  const bool may_be_answer =
      !written.is_tagged && !stored_object(answer_schema(agent))["properties"]["name"].is_null();
  if (std::ranges::none_of(written.calls, is_offered) || may_be_answer ||
      is_copied(text.substr(start, text.size() - start - written.rest.size()), seen)) {
    return;
  }
  const bool was_asked = follows_unclear_reply(seen);
  if (was_asked && written.is_fenced) {
    return;  // That is how it was told to mark an example.
  }
  // Only the model can tell whether the words beside a call announce it or explain it.
  if (!trim(text.substr(0, start)).empty() || !trim(written.rest).empty()) {
    if (!is_set_off(text.substr(0, start), written) && !was_asked) {
      reply.finish = Finish::unclear;
    }
  } else if (agent.model.value().provider != Provider::replay) {  // A recording lists its calls.
    reply.calls = std::move(written.calls);
    reply.text.resize(start);
  }
}

}  // namespace perdure
