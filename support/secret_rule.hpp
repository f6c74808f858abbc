#pragma once

// The rule that says which values, and which parts of them, are secrets.
// docs/internals/tool-calls.md states it. The functions are pure.

#include <string>
#include <string_view>
#include <vector>

#include "support/secrets.hpp"

namespace perdure {

struct SecretParts {
  std::vector<std::string> telling;  // These are hidden wherever they stand.
  // Passwords that could be ordinary text. They are hidden where a label marks them, and in the
  // output of a tool that was given them.
  std::vector<std::string> plain;
  std::vector<std::string> logins;  // The USER:PASSWORD of each URL with such a password.
};

[[nodiscard]] SecretParts secret_parts(const Secret& secret);

// The passwords and keys that are written out in a URL or in a word of a command, as views of
// `word`. `previous` is the word before it, which may be an option such as --api-key.
[[nodiscard]] std::vector<std::string_view> written_passwords(std::string_view word,
                                                              std::string_view previous = {});

// Whether one of them is surely a secret, and no name of a column or the like: it follows the user
// in a URL, or is called a password, or looks random.
[[nodiscard]] bool holds_written_key(std::string_view word, std::string_view previous = {});

}  // namespace perdure
