#pragma once

// Checks a stored session by replaying it. Damage is reported, and not thrown.

#include <string>
#include <vector>

#include "checkpoints/store.hpp"

namespace perdure {

struct Soundness {
  std::vector<std::string> damage;
  int last_good_turn = 0;  // Up to its end, the log and the files are whole.
  Seq events = 0;          // That were read.
};

// Reads every record of a session: replays its log, holds each snapshot against that, and checks
// the content of its files against their hashes.
[[nodiscard]] Soundness verify_session(Store& store, const std::string& id);

}  // namespace perdure
