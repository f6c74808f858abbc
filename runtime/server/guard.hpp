#pragma once

// Who may talk to the server. A web page in the user's browser can reach loopback too.

#include "runtime/server/rest/routes.hpp"
#include "runtime/server/serve.hpp"

namespace perdure {

// The route of a request whose head has arrived. Throws an HttpError for a Host that is not ours,
// which is what rebinding a name gives, for any other Origin, and for a token that is needed and
// wrong. A request that needs no token may have no body.
[[nodiscard]] Router::Match guarded_route(const Router& router, const Request& request,
                                          const ServeOptions& options);

}  // namespace perdure
