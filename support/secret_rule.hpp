#pragma once

// The rule that says which values, and which parts of them, are secrets. docs/tools.md states it
// for users. The functions are pure.

#include <string>
#include <string_view>
#include <vector>

#include "support/secrets.hpp"

namespace perdure {

struct SecretParts {
  std::vector<std::string> telling;  // These are hidden wherever they stand.
  // Passwords that could be ordinary text. They are hidden only where a label marks them.
  std::vector<std::string> plain;
  std::vector<std::string> logins;  // The USER:PASSWORD of each URL with such a password.
};

[[nodiscard]] SecretParts secret_parts(const Secret& secret);

// The passwords and keys that are written out in a URL or in a word of a command, as views of
// `word`. `previous` is the word before it, which may be an option such as --api-key.
[[nodiscard]] std::vector<std::string_view> written_passwords(std::string_view word,
                                                              std::string_view previous = {});

// Those of them that follow the user in a URL.
[[nodiscard]] std::vector<std::string_view> written_url_passwords(std::string_view text);

}  // namespace perdure
