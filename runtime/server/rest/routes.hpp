#pragma once

// assets/openapi.json is the one description of the API: requests are routed and checked by it.

#include <string>

#include "runtime/server/http/exchange.hpp"
#include "support/json.hpp"

namespace perdure {

struct Route {
  const Json* operation = nullptr;
  std::string name;  // Its operationId.
  Json parameters;   // Those in the path.
  bool is_public = false;
  bool takes_file = false;
};

// Throws an HttpError for a path or a method that the API lacks.
[[nodiscard]] Route find_route(const Request& request);

// Those of the path and the query, typed and with their defaults. Both throw bad input.
[[nodiscard]] Json read_parameters(const Route& route, const Request& request);
[[nodiscard]] Json read_body(const Route& route, const Request& request);

}  // namespace perdure
