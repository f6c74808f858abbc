#pragma once

// Keeps what the model has loaded in view when the turns that loaded it leave. It is pure.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "runtime/context/tally.hpp"

namespace perdure {

// The instructions of the skills that it has read, and the definitions of the deferred tools that
// it has called, unless `in_view` or a turn that is `kept` has them. The latest come first
// for `room` tokens, and a skill that finds none is named, so that the model reads it again.
[[nodiscard]] std::string describe_loaded(const Session& session, std::span<const Turn> kept,
                                          std::string_view in_view, std::size_t room);

}  // namespace perdure
