#pragma once

// What was spent and is in no log: by sessions that have been deleted, and outside any session.
// Unlike the catalog, these rows cannot be made again. Any thread may call these, and they block.
//
//   usage/u/DAY NAME          a DailyUsage
//   usage/v/USER DAY NAME     the same, if it has a user
//
// NAME is a hash of all but the user, so keeping one twice changes nothing.

#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/store.hpp"
#include "state/usage.hpp"

namespace perdure {

inline constexpr std::string_view kept_usage_prefix = "usage/";

void keep_usage(Store& store, const std::vector<DailyUsage>& days);

// Those of the day of `since` and later, for `user` unless that is empty.
[[nodiscard]] std::vector<DailyUsage> find_kept_usage(Store& store, const std::string& user,
                                                      Milliseconds since);

// The user's amounts stay, as those of no user.
void disown_usage(Store& store, const std::string& user);

}  // namespace perdure
