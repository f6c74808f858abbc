#include "runtime/models/protocols/thoughts.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "support/text.hpp"

namespace perdure {
namespace {

struct Tags {
  std::string_view opener;
  std::string_view closer;
};

constexpr auto think_tags = std::to_array<Tags>({
    {"<think>", "</think>"},
    {"<thinking>", "</thinking>"},
    {"<thought>", "</thought>"},
    {"<seed:think>", "</seed:think>"},
    {"[THINK]", "[/THINK]"},              // Mistral
    {"◁think▷", "◁/think▷"},              // Kimi
    {"<|channel>thought", "<channel|>"},  // Gemma
    // gpt-oss, whose answer has a header too.
    {"<|channel|>analysis", "<|end|>"},
    {"<|channel|>final", "<|message|>"},
    {"<|start|>assistant<|channel|>final", "<|message|>"},
});

constexpr std::string_view lone_opener = "<think>";
constexpr std::string_view lone_closer = "</think>";

// Parts of models' names. One too many only keeps a first reply from being streamed.
constexpr auto thought_openers =
    std::to_array<std::string_view>({"-r1", "qwq", "think", "qwen3.5", "qwen3.6", "glm-4.7",
                                     "glm-5", "glm-z1", "minimax-m2", "nemotron", "exaone-deep"});

// Some chat templates write the opening tag into the prompt. A closing tag is then all that shows,
// unless the text quotes it: as a word, in a string or in code.
bool ends_in_thoughts(std::string_view before) {
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  std::size_t fences = 0;
  for (std::size_t next = 0; (next = before.find("```", next)) != std::string_view::npos;
       next += 3) {
    ++fences;
  }
  const auto is_open = [&](char mark) { return std::ranges::count(line, mark) % 2 == 1; };
  return fences % 2 == 0 && !is_open('"') && (!is_open('`') || line.ends_with("```")) &&
         !before.ends_with(' ') && !before.ends_with('\'') &&
         before.find(lone_opener) == std::string_view::npos;
}

// Where a whole text goes on after its think blocks, or 0.
std::size_t after_thoughts(std::string_view text, bool is_inside) {
  // No tag has this last character, so it settles the start of one as plain text.
  return ThoughtSkipper(is_inside)
      .skip(std::string(text) + '.')
      .value_or(is_inside ? 0 : text.size());
}

}  // namespace

ThoughtSkipper::ThoughtSkipper(bool is_inside)
    : closer_(is_inside ? lone_closer : ""), awaits_lone_closer_(is_inside) {}

std::optional<std::size_t> ThoughtSkipper::skip(std::string_view text) {
  for (;;) {
    if (!closer_.empty()) {
      const std::size_t end = text.find(closer_, at_);
      if (end == std::string_view::npos) {
        at_ = std::max(at_, text.size() - std::min(text.size(), closer_.size()));
        return std::nullopt;
      }
      at_ = end + std::exchange(closer_, {}).size();
      if (std::exchange(awaits_lone_closer_, false)) {
        has_block_ = ends_in_thoughts(text.substr(0, end));
        at_ = has_block_ ? at_ : 0;
      }
    }
    at_ = std::min(text.find_first_not_of(" \t\r\n", at_), text.size());
    const std::string_view rest = text.substr(at_);
    const auto* tags = std::ranges::find_if(think_tags, [&](const Tags& known) {
      return rest.starts_with(known.opener) || known.opener.starts_with(rest);
    });
    if (tags == think_tags.end()) {
      return has_block_ ? at_ : 0;
    }
    if (rest.size() < tags->opener.size()) {
      return std::nullopt;
    }
    at_ += tags->opener.size();
    closer_ = tags->closer;
    has_block_ = true;
  }
}

std::string_view without_thoughts(std::string_view text) {
  const std::size_t start = after_thoughts(text, false);
  return text.substr(start > 0 ? start : after_thoughts(text, true));
}

bool take_out_thoughts(ModelReplied& reply) {
  const std::size_t size = reply.text.size() - without_thoughts(reply.text).size();
  reply.thoughts = reply.text.substr(0, size);
  reply.text.erase(0, size);
  return size > 0 && after_thoughts(reply.thoughts, false) == 0;
}

// A template turns thinking off with an empty block, whose line ends it writes as escapes.
bool template_opens_thoughts(std::string_view chat_template) {
  for (std::size_t at =
           chat_template.find(lone_opener, chat_template.rfind("add_generation_prompt"));
       at != std::string_view::npos; at = chat_template.find(lone_opener, at)) {
    at = std::min(chat_template.find_first_not_of(" \n\\n", at + lone_opener.size()),
                  chat_template.size());
    if (!chat_template.substr(at).starts_with(lone_closer)) {
      return true;
    }
  }
  return false;
}

bool is_known_to_open_thoughts(std::string_view model) {
  return std::ranges::any_of(thought_openers, [name = fold_case(model)](std::string_view part) {
    return name.find(part) != std::string::npos;
  });
}

std::string LiveText::add(std::string_view piece) {
  text_ += piece;
  if (!start_) {
    start_ = thoughts_.skip(text_);
  }
  if (!start_) {
    return {};
  }
  const std::string_view rest = std::string_view(text_).substr(*start_);
  const std::size_t from = std::exchange(shown_, calls_.find(rest));
  return std::string(rest.substr(from, shown_ - from));
}

}  // namespace perdure
