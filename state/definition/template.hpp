#pragma once

// Templates hold {{path}}, with optional spaces inside the braces. \{{ is a literal {{, and so are
// braces around anything but a path. A value is never read as a template in its turn. The functions
// are pure, and look in `local`, such as a step's `item`, before the other variables.

#include <string>
#include <string_view>
#include <vector>

#include "state/definition/agent.hpp"
#include "state/definition/path.hpp"
#include "state/definition/variables.hpp"
#include "support/error.hpp"

namespace perdure {

// The paths in a template's placeholders.
[[nodiscard]] std::vector<std::string> placeholders(std::string_view text);

// Those in all string values of a JSON text.
[[nodiscard]] std::vector<std::string> argument_placeholders(std::string_view arguments);

// Those that decide which calls a step makes, and with what. Its goal has no part in that.
// They lead into the session's variables, and so not into an `item` or a `result`.
[[nodiscard]] std::vector<std::string> step_placeholders(const Step& step);

// Those of them that are filled for each item, which are all but those of `for_each`.
[[nodiscard]] std::vector<std::string> item_placeholders(const Step& step);

// Those of a step's undo that can be filled before the step's own call. `item` is among them.
[[nodiscard]] std::vector<std::string> undo_placeholders(const Step& step);

// Those in all of a definition's templates.
[[nodiscard]] std::vector<std::string> placeholders_of(const Definition& definition);

// Those in the scopes of an agent and of its subagents.
[[nodiscard]] std::vector<std::string> scope_placeholders(const Agent& agent);

// Whether any of the paths is the variable `name`, or leads into it.
[[nodiscard]] bool uses_variable(const std::vector<std::string>& paths, std::string_view name);

struct Expansion {
  std::string text;
  // Names the first placeholder that cannot be filled, and why. Each such stays in `text` as it is
  // written, so the text is then fit only to be shown.
  Refusal unfilled;
};

[[nodiscard]] Expansion expand(std::string_view text, const Variables& variables,
                               const Variables& local = {});

// Expands the strings in a JSON text. One that is a single placeholder takes the value's own type.
[[nodiscard]] Expansion expand_json(std::string_view json, const Variables& variables,
                                    const Variables& local = {});

// The same for a step's arguments, where the type that the tool's schema gives a parameter comes
// first. In shell's command, a value is always data and never code.
[[nodiscard]] Expansion expand_arguments(std::string_view arguments, const Tool& tool,
                                         const Variables& variables, const Variables& local = {});

// The values at those of the paths that have one, each named by its whole path. As `local`, they
// save parsing a large variable again for each small part of it.
[[nodiscard]] Variables values_at(const std::vector<std::string>& paths,
                                  const Variables& variables);

}  // namespace perdure
