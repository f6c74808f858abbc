#pragma once

// What `run`, `resume` and `chat` share.

#include <string>
#include <string_view>

#include "runtime/cli/commands.hpp"
#include "runtime/operations/run.hpp"

namespace perdure {

inline constexpr int exit_by_signal = 128;  // Plus the signal's number, as shells have it.

// Throws bad input unless `text` is UTF-8 and within the limit for a message.
std::string typed_text(const std::string& text, std::string_view what);

// Reads standard input for a message of "-".
[[nodiscard]] Input input_of(const Options& options);

// Shows progress, asks a person at a terminal, reports the end, and returns the exit status.
int run_to_a_stop(const Options& options, Host& host, const std::shared_ptr<Toolbox>& toolbox,
                  Journal first);

// A message that answers the agent's question is recorded as that.
[[nodiscard]] Journal resume_with(const Place& place, Input input);

}  // namespace perdure
