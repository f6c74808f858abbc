#pragma once

// The Model that sends requests over HTTP, in any protocol. The loop and the client must outlive
// it.

#include <memory>

#include "runtime/models/model.hpp"

namespace perdure {

// A model behind an HTTP endpoint. Retries transient failures as OpenAI's own SDK does.
// Throws bad input if its key is not set.
[[nodiscard]] std::unique_ptr<Model> remote_model(ModelSettings settings, Secrets secrets,
                                                  EventLoop& loop, HttpClient& http);

}  // namespace perdure
