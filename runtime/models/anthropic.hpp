#pragma once

// Anthropic's Messages protocol.

#include <memory>

#include "runtime/models/protocol.hpp"

namespace perdure {

[[nodiscard]] RequestForm anthropic_request();
[[nodiscard]] std::unique_ptr<ReplyReader> anthropic_reader();

}  // namespace perdure
