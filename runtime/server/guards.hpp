#pragma once

// What the head of a request has to pass before its body is read. These are pure functions.
//
// A web page in the user's browser can reach loopback too. So a Host that is not ours, which is
// what rebinding a name gives, is always refused. A page of another origin gets in only if the
// operator has named that origin, and only with a user's token: a browser never sends one by
// itself, and the server's own must not be in a page.

#include <optional>
#include <string>

#include "runtime/server/rest/routes.hpp"
#include "runtime/server/serve.hpp"
#include "runtime/service/types/tokens.hpp"

namespace perdure {

// The bearer token, if it has the form of a user's and is not the server's. Otherwise empty.
[[nodiscard]] std::string user_token_in(const Request& request, const ServeOptions& options);

// Throws bad input for an origin that no browser would send.
void check_origins(const ServeOptions& options);

// The headers that let the request's page read a response. None unless its origin is named.
[[nodiscard]] std::vector<Header> cross_origin_headers(const Request& request,
                                                       const ServeOptions& options);

// The response, if this is a browser that asks whether a page may use a route for users.
[[nodiscard]] std::optional<Response> preflight_response(const Router& router,
                                                         const Request& request,
                                                         const ServeOptions& options);

// Throws an HttpError unless the request may use the route. `grant` is what its user's token
// stands for, if it has one that is valid.
[[nodiscard]] Router::Match guarded_route(const Router& router, const Request& request,
                                          const std::optional<Grant>& grant,
                                          const ServeOptions& options);

}  // namespace perdure
