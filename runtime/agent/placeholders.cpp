#include "runtime/agent/placeholders.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "state/variables.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Go's {{.Id}}, JSON's {{"a": 1}} and prose in braces are not meant for Perdure.
void refuse_placeholders(std::string_view text, bool names_are_filled) {
  constexpr std::size_t longest = 200;
  for (std::size_t at = 0; (at = text.find("{{", at)) != std::string_view::npos; ++at) {
    if (at > 0 && text[at - 1] == '\\') {
      ++at;
      continue;
    }
    const std::size_t close = text.substr(at, longest).find("}}");
    const std::string_view inside =
        close == std::string_view::npos ? "" : trim(text.substr(at + 2, close - 2));
    const std::string_view name = trim(inside.substr(0, inside.find_first_of("[|")));
    if (!is_variable_name(name) || name.starts_with('.') || (names_are_filled && name == inside)) {
      continue;
    }
    throw bad_input(fmt::format(
        "{} cannot be filled: {}. For literal braces, write \\{{{{", text.substr(at, close + 2),
        names_are_filled ? "a placeholder is a variable's whole name, with no index or filter"
                         : "only the role, scopes, and a step's goal and arguments are templates"));
  }
}

}  // namespace

void check_template(std::string_view text) { refuse_placeholders(text, true); }

std::string literal_text(std::string_view text) {
  refuse_placeholders(text, false);
  return replace_all(std::string(text), "\\{{", "{{");
}

}  // namespace perdure
