#include "runtime/models/thoughts.hpp"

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

// Some chat templates write the opening tag into the prompt. A closing tag that ends a line is then
// all that shows, unless the text quotes it.
std::size_t after_lone_closer(std::string_view text) {
  constexpr std::string_view closer = "</think>\n";
  const std::size_t at = text.find(closer);
  if (at == std::string_view::npos) {
    return 0;
  }
  const std::string_view before = text.substr(0, at);
  std::size_t fences = 0;
  for (std::size_t next = 0; (next = before.find("```", next)) != std::string_view::npos;
       next += 3) {
    ++fences;
  }
  const bool is_quoted =
      fences % 2 == 1 || before.ends_with(' ') || before.find("<think>") != std::string_view::npos;
  return is_quoted ? 0 : std::min(text.find_first_not_of(" \r\n", at + closer.size()), text.size());
}

}  // namespace

std::optional<std::size_t> ThoughtSkipper::skip(std::string_view text) {
  for (;;) {
    if (!closer_.empty()) {
      const std::size_t end = text.find(closer_, at_);
      if (end == std::string_view::npos) {
        at_ = std::max(at_, text.size() - std::min(text.size(), closer_.size()));
        return std::nullopt;
      }
      at_ = end + std::exchange(closer_, {}).size();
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
  // No tag has this last character, so it settles the start of one as plain text.
  const std::size_t start = ThoughtSkipper().skip(std::string(text) + '.').value_or(text.size());
  return text.substr(start > 0 ? start : after_lone_closer(text));
}

void take_out_thoughts(ModelReplied& reply) {
  const std::size_t size = reply.text.size() - without_thoughts(reply.text).size();
  reply.thoughts = reply.text.substr(0, size);
  reply.text.erase(0, size);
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
