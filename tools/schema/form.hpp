#pragma once

// What an MCP server asks a person, as text to show and text to read. A form is the parameters of
// `elicitation/create`: a message, with the flat schema of its fields or with a URL to open. The
// functions are pure, and take a form of any shape.

#include <string>
#include <string_view>

#include "support/error.hpp"
#include "support/json.hpp"

namespace perdure {

// The message, the fields, and how to answer.
[[nodiscard]] std::string describe_form(const Json& form);

struct FilledForm {
  Json result;        // For the server: an action, and the content of an accepted form.
  Refusal complaint;  // In place of that: why the answer does not fit.
};

// An answer is a JSON object, NAME=VALUE pairs, or the value of the only field. "yes" takes the
// defaults, and "no" or "decline" declines, unless the only field can take the word.
[[nodiscard]] FilledForm fill_in_form(const Json& form, std::string_view answer);

[[nodiscard]] Json declined_form();

}  // namespace perdure
