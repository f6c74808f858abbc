#pragma once

// Users' tokens. The store keeps a hash of each until it has expired, so any server of that store
// accepts it, and no copy of the store gives one away. These block, and any thread may call them.

#include <optional>
#include <string>
#include <string_view>

#include "checkpoints/store.hpp"

namespace perdure {

// What a token stands for.
struct Grant {
  std::string user;
  bool may_approve = false;
  Milliseconds expires_at = 0;
};

// It also removes the tokens that have expired.
[[nodiscard]] std::string issue_token(Store& store, const Grant& grant);

// Whether it has the form of a user's token. It reads nothing.
[[nodiscard]] bool may_be_token(std::string_view token);

// Nothing for a token that is unknown, has expired or was revoked.
[[nodiscard]] std::optional<Grant> grant_of(Store& store, std::string_view token);

// Removes all of the user's tokens.
void revoke_tokens(Store& store, const std::string& user);

}  // namespace perdure
