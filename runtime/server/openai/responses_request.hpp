#pragma once

// Reads a Responses request that fits its route's schema, as the Chat Completions request that says
// the same. It stores nothing.

#include <string_view>

#include "runtime/server/openai/completion_request.hpp"

namespace perdure {

// The `server_label` of this server's approval requests.
inline constexpr std::string_view server_label = "perdure";

// Its exchange's `echo` has the request's settings that a response repeats, and under `asks_by` the
// ways in which the client takes decisions: "mcp", and the names of functions. Throws bad input.
[[nodiscard]] ChatRequest read_responses_request(const ApiCall& call);

// Throws bad input for a text that is no id of a response.
[[nodiscard]] Bookmark bookmark_of_response(const std::string& id);

}  // namespace perdure
