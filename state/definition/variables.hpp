#pragma once

// A session's named values, which fill templates and the arguments of steps.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/seq.hpp"
#include "support/error.hpp"

namespace perdure {

struct Variable {
  std::string name;
  std::string value;        // JSON text.
  Seq set_at = 0;           // Given by apply().
  bool lifted = false;      // From a summary, which may change no other kind.
  bool is_default = false;  // From the agent file, so an edit of that changes it.
  bool given = false;       // By the session's caller, who alone can change it. Set by apply().
  bool operator==(const Variable&) const = default;
};

// In the order in which they were first set.
using Variables = std::vector<Variable>;

inline constexpr std::size_t max_variables = 1000;

[[nodiscard]] const Variable* find_variable(const Variables& variables, std::string_view name);
void assign(Variables& variables, const Variables& changes, Seq seq = 0);

// The user that a caller's variables name, as text. Empty if they name none.
[[nodiscard]] std::string user_in(const Variables& given);

// Whether the agent file's value for a variable takes the place of the one that is `known`.
[[nodiscard]] bool replaces(const Variable& filed, const Variables& known);

// Up to 64 bytes of letters of any script, digits, '_', '-' and '.'.
[[nodiscard]] bool is_variable_name(std::string_view name);

// Refuses a bad name or value, or too many variables.
[[nodiscard]] Refusal check_assignment(const Variables& variables, const Variables& changes);

// What `save_as` makes of an output: a JSON object or array stays one, and anything else is text
// without its final line end, so that "007" and "1.10" are not taken for numbers.
[[nodiscard]] Variable variable_from_output(std::string name, std::string_view output);

}  // namespace perdure
