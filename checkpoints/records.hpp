#pragma once

// What every store does alike: how it protects a record, and how it words what it refuses.
// These are pure functions.

#include <cstdint>
#include <string>
#include <string_view>

#include "support/error.hpp"

namespace perdure {

// Big-endian, so that the bytes sort as the numbers do.
[[nodiscard]] std::string number_bytes(std::uint64_t number);

// Removes a number from the front of `bytes`.
std::uint64_t take_number(std::string_view& bytes);

// A record starts with a checksum of the rest. Its seed is what the record is stored as, so that a
// sound value in the wrong place fails too.
[[nodiscard]] std::string with_checksum(std::string_view place, std::string_view bytes);
[[nodiscard]] bool has_checksum(std::string_view place, std::string_view record);

// Throws a `damaged` Error unless the record has its checksum.
[[nodiscard]] std::string_view without_checksum(std::string_view place, std::string_view record);

// Throws a `damaged` Error unless this is a SHA-256 in hex.
void check_blob_name(std::string_view hash);

// An agent's queue has a lane for each user. A lane's name is text of one length, and does not give
// the user away.
inline constexpr std::string_view lane_without_user = "----------------";
[[nodiscard]] std::string lane_of(std::string_view user);

[[nodiscard]] Error session_is_busy(std::string_view session);
[[nodiscard]] Error other_format(std::string_view where, std::string_view found,
                                 std::string_view ours);

}  // namespace perdure
