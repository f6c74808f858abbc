#pragma once

// ${NAME}, ${env:NAME} and ${NAME:-default} in a server's settings, as other clients write them.
// Anything else in braces is left as it is: it may be meant for a shell. The functions are pure.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/secrets.hpp"

namespace perdure {

// In a server's arguments and `cwd`, this stands for the session's workspace.
inline constexpr const char* workspace_reference = "workspaceFolder";

struct Reference {
  std::size_t start = 0;
  std::size_t end = 0;
  std::string name;
  std::optional<std::string> fallback;
};

[[nodiscard]] std::vector<Reference> references_in(std::string_view text);

// Adds to `missing` each name that has neither a value nor a default.
[[nodiscard]] std::string expand_references(std::string_view text, const Secrets& values,
                                            std::vector<std::string>& missing);

}  // namespace perdure
