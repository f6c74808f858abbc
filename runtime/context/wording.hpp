#pragma once

// What can be told from the words of a message alone, in English and Chinese.

#include <string>
#include <string_view>
#include <vector>

#include "state/session.hpp"

namespace perdure {

[[nodiscard]] MessageKind kind_of(std::string_view text);

// From 0 to 100.
[[nodiscard]] int importance_of(std::string_view text, MessageKind kind);

[[nodiscard]] bool asks_for_knowledge(std::string_view text);

// The sentences that state a rule or a budget, outside code blocks and quoted lines.
[[nodiscard]] std::vector<std::string> constraints_in(std::string_view text);

// Pins for the constraints in a user's message, as far as the bound on such pins allows.
[[nodiscard]] std::vector<Pinned> automatic_pins(const Session& session,
                                                 const MessageAdded& message);

}  // namespace perdure
