#pragma once

// What can be told from the words of a message alone: its identifiers, its kind and how much it
// matters. The functions do no I/O, and take any text.

#include <string>
#include <string_view>
#include <vector>

#include "state/window.hpp"

namespace perdure {

// What a model cannot guess and may need again: ids, numbers, paths, addresses and code names, in
// order and with repeats. With `names`, also capitalized words inside a sentence.
[[nodiscard]] std::vector<std::string> identifiers_in(std::string_view text, bool names = false);

// Each once. JSON is read as such, so that the n of \n does not become part of a word.
[[nodiscard]] std::vector<std::string> identifiers_in(const Message& message);

// From 2 for an id or a path, through 1 for a name, to 0 for a short number.
[[nodiscard]] int distinctness(std::string_view identifier);

[[nodiscard]] MessageKind kind_of(std::string_view text);

// Whether it is no more than "OK", which may be small talk or may be consent.
[[nodiscard]] bool is_assent(std::string_view text);

// The sentences that seem to state a rule or take one back, outside code blocks and quoted lines.
[[nodiscard]] std::vector<std::string> rules_in(std::string_view text);

inline constexpr int rule_importance = 75;
inline constexpr int hinted_importance = 70;  // It has a word that rules have, as remarks do too.

// From 0 to 100.
[[nodiscard]] int importance_of(std::string_view text, MessageKind kind);

[[nodiscard]] bool asks_for_knowledge(std::string_view text);

}  // namespace perdure
