#pragma once

// The routes that answer with server-sent events. Each stream belongs to its Reply, and ends when
// the client leaves.

#include <string>

#include "runtime/server/rest/routes.hpp"

namespace perdure {

// A session's log, in pages or as a stream that follows it.
[[nodiscard]] Route event_route();

// For a client that carries out a session's function tools itself.
[[nodiscard]] Routes run_routes();

// For a program that carries out the functions of all of some agents' sessions.
[[nodiscard]] Routes worker_routes();

// For a program that makes a session's calls itself.
[[nodiscard]] Routes program_routes();

// For the checkpointer of such a program, if it runs a graph.
[[nodiscard]] Routes graph_routes();

// For chat pages that use Vercel's AI SDK.
[[nodiscard]] Routes ui_message_routes();

// For those that use AG-UI.
[[nodiscard]] Route ag_ui_route();

// Ends a stream with the event `stop`, which has the session; or with `failure`, if there is one.
void end_with_session(ApiCall& call, const std::string& id, const std::string& failure);

}  // namespace perdure
