#pragma once

// An edit of a chat's history makes a branch: a session that is named after the chat's first one.
// Its id is branch_prefix() and then a hash.

#include <cstddef>
#include <string>
#include <vector>

#include "checkpoints/store.hpp"

namespace perdure {

inline constexpr std::size_t branch_hash_length = 16;

[[nodiscard]] std::string branch_prefix(const std::string& root);

// A session that only has such a name is none. It gets past damage.
[[nodiscard]] std::vector<std::string> branches_of(Store& store, const std::string& root);

}  // namespace perdure
