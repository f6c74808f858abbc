#pragma once

// The workspace's AGENTS.md as the system message carries it.

#include <cstddef>
#include <string>
#include <string_view>

#include "state/session.hpp"

namespace perdure {

// A longer text is cut to `bytes`, and then tells the model where the rest is.
[[nodiscard]] std::string start_of_agents_md(std::string_view text, std::size_t bytes);

// Empty if the session has none. It takes about a third of the budget at most, since a file that
// the agent does not even name must not keep its requests from fitting.
[[nodiscard]] std::string agents_md_block(const Session& session);

}  // namespace perdure
