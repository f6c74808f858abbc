#pragma once

// How a chat request fails. Common clients send a request again after 408, 409, 429 or any 5xx, and
// some neither say that they do nor read X-Should-Retry. Such a request would start a new session
// and repeat the effects of the first. So those statuses are only for a session that made no call.

#include <string>

#include "runtime/server/http/exchange.hpp"
#include "runtime/service/types/requester.hpp"

namespace perdure {

// For a session that has come to rest with nothing for the client. `failure` is why its run ended
// here, if it did not stop by itself.
[[nodiscard]] Response unanswered_response(const Requester& who, const std::string& id,
                                           const std::string& failure);

// As the last event of a stream that has begun, and otherwise as the response.
void send_chat_error(Reply& reply, Response response);

// For the exception that is being handled. Only an HttpError keeps a status that is retried.
[[nodiscard]] Response current_chat_error();

}  // namespace perdure
