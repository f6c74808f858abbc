#include "runtime/models/text_calls.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "runtime/models/call_formats.hpp"
#include "runtime/models/services.hpp"
#include "runtime/models/wire.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view fence = "```";
constexpr std::size_t nearby_bytes = 600;

// Words beside a call tell a model that acts from one that explains. A space stands for the edge of
// a word.
constexpr std::array examples = {" example ", " for instance ", " e.g ", " hypothetical"};
constexpr std::array denying = {
    " would ",    "'d ",        " like this", " looks like",  " look like", " is how ", " if you ",
    " will not ", " won't ",    " not run",   " not call",    " not mak",   " am not ", "'m not ",
    " refuse",    " show you ", " you can ",  " you should ", "?"};
constexpr std::array explaining = {" format ", " syntax ", " explain", " could ",    " might ",
                                   " says ",   " said ",   " quot",    " contains ", " means "};
constexpr std::array describing = {" not ",     "n't ",      " cannot ",   " never ",
                                   " this is ", " that is ", " that's ",   " here is ",
                                   " here's ",  " above ",   " this call", " that call"};
constexpr std::array announcing = {" i will ", " i'll ", " let me ", " let's ",   " i am ", " i'm ",
                                   " i need ", " now ",  " next ",   " calling ", " first "};

template <class Phrases>
bool says(std::string_view prose, const Phrases& phrases) {
  std::string words = " " + replace_all(fold_case(prose), "’", "'") + " ";
  std::ranges::replace_if(words, [](char c) { return is_space(c) || c == ',' || c == ':'; }, ' ');
  words = replace_all(words, ". ", " ");
  return std::ranges::any_of(
      phrases, [&](const char* phrase) { return words.find(phrase) != std::string::npos; });
}

constexpr auto sentence_ends = std::to_array<std::string_view>({". ", "! ", "? ", "\n"});

std::string_view first_sentence(std::string_view prose) {
  for (const std::string_view end : sentence_ends) {
    prose = prose.substr(0, std::min(prose.find(end), prose.size()) + 1);
  }
  return prose;
}

std::string_view last_sentence(std::string_view prose) {
  for (const std::string_view end : sentence_ends) {
    if (const std::size_t at = prose.rfind(end); at != std::string_view::npos) {
      prose.remove_prefix(at + end.size());
    }
  }
  return prose;
}

// Models often say what they are about to do.
bool may_precede(std::string_view text, const WrittenCalls& written) {
  const std::string_view prose = tail(trim(text), nearby_bytes);
  const std::string_view lead = last_sentence(prose);
  if (says(prose, examples) || says(lead, denying) || says(lead, explaining)) {
    return false;
  }
  const bool stands_apart = written.is_tagged && trim(written.rest).empty() &&
                            !lead.ends_with(':') && !says(lead, describing);
  return lead.empty() || stands_apart || says(lead, announcing);
}

// A server that does not know the call does not stop the model at its end, so the model writes on.
bool may_follow(const WrittenCalls& written) {
  const std::string_view prose = head(trim(written.rest), nearby_bytes);
  const std::string_view next = first_sentence(prose);
  const std::string_view same_line = trim(written.rest.substr(0, written.rest.find('\n')));
  if ((!same_line.empty() && !is_upper(same_line.front())) ||
      (written.is_fenced && !prose.empty()) || says(prose, examples) || says(next, denying)) {
    return false;
  }
  return says(next, announcing) || (!says(next, explaining) && !says(next, describing));
}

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

// The makers' own services parse every call, and a recording lists those that were made.
bool may_leave_calls(const ModelSettings& model) {
  const ModelService* service = service_at(model.base_url);
  return model.provider != Provider::replay &&
         (service == nullptr || service->provider == Provider::openai_chat);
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
    const bool starts_sentence =
        before_ == '.' || before_ == '!' || before_ == ':' || text.substr(0, at_).ends_with("。");
    if (starts_line && c == '`' && fence.starts_with(rest)) {
      break;  // It is too early to tell.
    }
    const bool is_candidate = c == '`' ? !has_words_ : starts_line || starts_sentence;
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
      !may_precede(text.substr(0, start), written) || !may_follow(written) ||
      is_copied(text.substr(start, text.size() - start - written.rest.size()), seen)) {
    return;
  }
  // A later call rests on a result that the model has made up.
  const std::string_view after = trim(written.rest.substr(0, CallFinder().find(written.rest)));
  reply.calls = std::move(written.calls);
  reply.text = std::string(text.substr(0, start)).append(after);
}

}  // namespace perdure
