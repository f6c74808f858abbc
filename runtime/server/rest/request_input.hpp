#pragma once

// Parts of a request's body as the operations take them. The body fits its schema; what that
// cannot rule out is thrown as bad input.

#include <string>
#include <vector>

#include "runtime/server/rest/api.hpp"

namespace perdure {

// From a body with a message, or with what else a session can be started or resumed with.
[[nodiscard]] Input input_of(const ApiCall& call);

// `tool` with the `name`, `description` and `parameters` of a description.
[[nodiscard]] Tool described_tool(Tool tool, const Json& described);

// From a data: URL. The server fetches nothing for a client.
[[nodiscard]] Image image_at(const std::string& url);

[[nodiscard]] Variables variables_in(const Json& object);

}  // namespace perdure
