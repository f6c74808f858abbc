#pragma once

// Which finished sessions go with age, and what stays of them.

#include <string>
#include <vector>

#include "runtime/service/types/requester.hpp"

namespace perdure {

// Removes those that are unchanged for that long, and gives their ids. What they remembered on
// purpose stays. A chat stays for as long as any of its branches does.
[[nodiscard]] std::vector<std::string> expire_sessions(const Requester& who, Milliseconds age,
                                                       bool is_dry_run);

}  // namespace perdure
