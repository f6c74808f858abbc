#pragma once

// Reasoning that a server leaves at the start of a reply's text, as in <think>...</think>. Nothing
// here does I/O.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/models/protocols/text_calls.hpp"

namespace perdure {

// Passes over the think blocks at the start of a text that may still grow.
class ThoughtSkipper {
 public:
  ThoughtSkipper() = default;
  // With `is_inside`, the text starts in a block that the chat template has opened.
  explicit ThoughtSkipper(bool is_inside);

  // Where the rest begins, once that is known. Each `text` must extend the one before.
  [[nodiscard]] std::optional<std::size_t> skip(std::string_view text);

 private:
  std::size_t at_ = 0;
  std::string_view closer_;  // Of the block that `at_` is in.
  bool has_block_ = false;
  bool awaits_lone_closer_ = false;
};

// A whole text without its reasoning. A block that is never closed leaves nothing.
[[nodiscard]] std::string_view without_thoughts(std::string_view text);

// Moves that reasoning from a reply's text to its thoughts. Returns whether the chat template had
// opened its block.
bool take_out_thoughts(ModelReplied& reply);

// Whether a Jinja chat template can leave a think block open at the end of its prompt.
[[nodiscard]] bool template_opens_thoughts(std::string_view chat_template);

// Whether the model of this name was published with such a template.
[[nodiscard]] bool is_known_to_open_thoughts(std::string_view model);

// The part of a streamed text that is safe to show: no think block, and nothing from where a call
// may begin. If that is no call after all, the whole reply has the rest.
class LiveText {
 public:
  LiveText() = default;
  explicit LiveText(bool is_inside_thoughts) : thoughts_(is_inside_thoughts) {}

  // Returns what there is to show now.
  [[nodiscard]] std::string add(std::string_view piece);

 private:
  std::string text_;
  ThoughtSkipper thoughts_;
  CallFinder calls_;
  std::optional<std::size_t> start_;
  std::size_t shown_ = 0;  // From `start_`.
};

}  // namespace perdure
