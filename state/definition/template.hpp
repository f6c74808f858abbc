#pragma once

// Templates hold {{name}}, with optional spaces inside the braces. \{{ is a literal {{, and so are
// braces around anything but a name. A value is never read as a template in its turn.

#include <string>
#include <string_view>
#include <vector>

#include "state/definition/agent.hpp"
#include "state/definition/variables.hpp"

namespace perdure {

[[nodiscard]] std::vector<std::string> placeholders(std::string_view text);

// The placeholders in all string values of a JSON text.
[[nodiscard]] std::vector<std::string> argument_placeholders(std::string_view arguments);

// Those in all of a definition's templates.
[[nodiscard]] std::vector<std::string> placeholders_of(const Definition& definition);

// Those in the scopes of an agent and of its subagents.
[[nodiscard]] std::vector<std::string> scope_placeholders(const Agent& agent);

// A placeholder without a variable stays as it is written.
[[nodiscard]] std::string expand(std::string_view text, const Variables& variables);

// Expands the strings in a step's arguments. A string that is one placeholder takes the value's own
// type, or the one that the tool's schema gives that parameter. In shell's command, a value is
// always data and never code.
[[nodiscard]] std::string expand_arguments(std::string_view arguments, const Tool& tool,
                                           const Variables& variables);

}  // namespace perdure
