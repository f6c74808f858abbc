#pragma once

// OpenAI's Responses protocol, without state on the server: each request holds the whole history.

#include <memory>

#include "runtime/models/protocol.hpp"

namespace perdure {

[[nodiscard]] RequestForm responses_request();
[[nodiscard]] std::unique_ptr<ReplyReader> responses_reader();

}  // namespace perdure
