// An input is a pattern of shell's `allow` on its first line, and then a command.

#include <string>

#include "support/text.hpp"
#include "target.hpp"
#include "tools/allow.hpp"

namespace perdure {
namespace {

// Whether a POSIX shell would find an operator, a substitution or an open quote.
bool has_syntax(std::string_view command) {
  char quote = 0;
  for (const char c : trim(command)) {
    const std::string_view special = quote == 0 ? ";&|<>(){}!$`\\\n" : "$`\\";
    if (quote != '\'' && special.find(c) != std::string_view::npos) {
      return true;
    }
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    }
  }
  return quote != 0;
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string pattern(input.substr(0, input.find('\n')));
  const std::string_view command = input.substr(std::min(pattern.size() + 1, input.size()));
  if (!check_allow_pattern(pattern) && is_allowed({pattern}, command)) {
    PERDURE_CHECK(!has_syntax(command));
  }
  PERDURE_CHECK(!is_allowed({"git *"}, "git " + std::string(input)) || !has_syntax(input));
}

}  // namespace perdure
