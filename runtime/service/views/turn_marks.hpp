#pragma once

// What the timeline says has happened to a session, beside its messages and calls.

#include <optional>
#include <set>
#include <string>

#include "runtime/service/views/timeline.hpp"

namespace perdure {

// Give it a session's events in order, from the start of any turn.
class Marker {
 public:
  // Most events have no mark. One that it gives has no `seq` yet.
  [[nodiscard]] std::optional<TurnMark> mark_of(const Event& event);

 private:
  std::set<std::string> investigated_;  // The calls whose investigation has no result yet.
};

}  // namespace perdure
