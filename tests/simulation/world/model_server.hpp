#pragma once

// The bytes that a Chat Completions server sends.

#include <cstddef>
#include <string_view>

#include "support/net/http.hpp"
#include "world/script.hpp"

namespace perdure::sim {

// The server's own tokenizer.
[[nodiscard]] inline std::size_t tokens_in(std::string_view text) { return text.size() / 4; }

[[nodiscard]] HttpResponse completion_response(const Answer& answer, std::string_view request);

// To a request for the size of the window, or for the tokens of a text.
[[nodiscard]] HttpResponse side_response(const HttpRequest& request);

}  // namespace perdure::sim
