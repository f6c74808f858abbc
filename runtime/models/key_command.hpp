#pragma once

// Keys that a command prints, for services whose tokens expire within a run. All sessions of the
// process share a key, which is kept only in memory and is redacted like any secret. The command
// runs when a key is first needed, and again when a service has refused that key. It runs as a
// process beside the loop, and requests that need it at the same time wait for one run.

#include <functional>

#include "state/definition/model_settings.hpp"
#include "support/net/http.hpp"
#include "support/os/event_loop.hpp"

namespace perdure {

// As HttpClient::send, and exactly that for a model without a command. Otherwise it adds the key,
// and sends the request once more with a new one if that is refused. A command that fails makes the
// response `unsent`. For the loop's thread.
[[nodiscard]] Handle send_with_key(EventLoop& loop, HttpClient& http, const ModelSettings& model,
                                   HttpRequest request, std::function<void(HttpResponse)> done,
                                   HttpClient::OnBytes on_bytes = {});

}  // namespace perdure
