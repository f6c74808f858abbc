#pragma once

// Following a session for the client of a request. The service is told to wait while the client is
// far behind, and to end when the client's token does. Keep the handle in the request's reply.

#include <optional>
#include <string>

#include "runtime/server/rest/api_call.hpp"
#include "runtime/service/decisions.hpp"
#include "runtime/service/log_follower.hpp"
#include "runtime/service/updates.hpp"

namespace perdure {

// For LogListener::has_room.
[[nodiscard]] bool has_room(const ApiCall& call);

// As subscribe(). The failure in a Stop is worded for this client.
[[nodiscard]] Handle follow(ApiCall& call, const std::string& id, std::optional<Seq> after,
                            OnUpdate on_update);

}  // namespace perdure
