#pragma once

// Asks a server how large its model's window is. It is for the event loop's thread, and dropping
// the Handle ends it. A failure is a result.

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "state/definition/model_settings.hpp"
#include "support/net/http.hpp"
#include "support/os/event_loop.hpp"

namespace perdure {

struct ProbeResult {
  std::size_t window = 0;       // 0 if the server does not tell.
  std::string unreachable;      // Why, if there was no server to ask.
  bool opens_thoughts = false;  // The server has shown that its chat template does.
};

// Tries the ways of Anthropic, llama.cpp, vLLM, LM Studio and Ollama that the model's dialect
// leaves open, in turn. It may make a local server load the model.
[[nodiscard]] Handle probe_window(EventLoop& loop, HttpClient& http, const ModelSettings& model,
                                  std::vector<Header> headers,
                                  std::function<void(ProbeResult)> done);

}  // namespace perdure
