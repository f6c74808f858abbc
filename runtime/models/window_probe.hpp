#pragma once

// Asks a server for the size of a model's window, on the event loop's thread. Dropping the Handle
// cancels the requests. A server that does not tell is no failure.

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "state/agent.hpp"
#include "support/net/http.hpp"

namespace perdure {

struct ProbeResult {
  std::size_t window = 0;   // 0 if the server does not tell.
  std::string unreachable;  // Why, if there was no server to ask.
};

// Asks for the model's window in the ways of Anthropic, llama.cpp, vLLM and Ollama, in turn. Ollama
// drops what does not fit without a word, so for it the answer is never 0.
[[nodiscard]] Handle probe_window(HttpClient& http, const ModelSettings& model,
                                  std::vector<Header> headers,
                                  std::function<void(ProbeResult)> done);

}  // namespace perdure
