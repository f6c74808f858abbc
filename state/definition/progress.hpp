#pragma once

// How far a step has come. A step with `for_each` has an item for each member of its list, and any
// other has one. An item is in one place at a time: not reached yet, with a call that is open or in
// doubt, among the setbacks, or ended. So deciding never looks at all of them.

#include <cstddef>
#include <string>
#include <vector>

#include "state/definition/variables.hpp"
#include "support/time.hpp"

namespace perdure {

// A long list, in parts of `items_per_page`. A full page no longer changes, so snapshots share it.
template <class T>
using Pages = std::vector<std::vector<T>>;

inline constexpr std::size_t items_per_page = 100;

struct ItemCounts {
  std::size_t items = 1;    // For `for_each`, the length of the list once the step has begun.
  std::size_t done = 0;     // These include the undone.
  std::size_t skipped = 0;  // By `when`.
  std::size_t failed = 0;   // And passed over, by on_failure = "skip".
  std::size_t undone = 0;
  std::size_t attempts = 0;  // Calls that were proposed, without those that undo.
  bool operator==(const ItemCounts&) const = default;
};

[[nodiscard]] inline std::size_t ended_items(const ItemCounts& tally) {
  return tally.done + tally.skipped + tally.failed;
}

// An item that has been reached, has not ended, and has no call now.
struct Setback {
  std::size_t item = 0;
  int attempt = 1;        // The number of its next.
  bool is_stuck = false;  // It has failed for good, until the session is resumed.
  std::string call;       // The one that failed, if there was one.
  std::string failure;
  Milliseconds deadline_at = 0;  // A retry keeps that of the first attempt.
  bool operator==(const Setback&) const = default;
};

struct StepProgress {
  bool has_begun = false;          // See StepBegan.
  std::vector<std::string> items;  // As JSON. They go when the step is done, as do `results`.
  // What its templates take from the variables, so that no item parses a large one again.
  Variables values;
  std::size_t next = 0;  // The first item that has not been reached.
  std::vector<Setback> setbacks;
  Pages<std::string> results;  // By item. With `for_each` they are JSON, and empty where skipped.
  std::size_t result_bytes = 0;
  ItemCounts tally;
  bool operator==(const StepProgress&) const = default;
};

}  // namespace perdure
