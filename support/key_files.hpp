#pragma once

#include <cstddef>
#include <string_view>

namespace perdure {

// Whether a file named *.key, which may as well be a talk or a licence, has the content of a key
// without armour: one long word, DER, raw bytes of a key's length, or another tool's header.
// holds_private_key() finds the armoured ones under any name. It is pure.
[[nodiscard]] bool is_key_file(std::string_view path, std::string_view content);

inline constexpr std::size_t max_key_file_bytes = 16'384;

// Whether the name alone is such that is_key_file() could hold.
[[nodiscard]] bool has_key_name(std::string_view path);

}  // namespace perdure
