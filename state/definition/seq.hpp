#pragma once

// Places in a session's log.

#include <cstdint>

namespace perdure {

// An event's place in its session, from 1. The model knows it as a "ref".
using Seq = std::uint64_t;

// The events from `first` to `last`. Empty if last < first.
struct Span {
  Seq first = 0;
  Seq last = 0;
  bool operator==(const Span&) const = default;
};

[[nodiscard]] inline bool contains(Span span, Seq seq) {
  return span.first <= seq && seq <= span.last;
}

}  // namespace perdure
