#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace perdure {

// XXH3-64. Catches accidents, not forgery.
[[nodiscard]] std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0);
[[nodiscard]] std::uint64_t checksum_of_all(std::initializer_list<std::string_view> parts,
                                            std::uint64_t seed);

// SHA-256 in hex, for naming content that others can choose.
[[nodiscard]] std::string digest(std::string_view bytes);

// Unpredictable lower-case letters and digits, five bits each.
[[nodiscard]] std::string random_name(std::size_t length);

}  // namespace perdure
