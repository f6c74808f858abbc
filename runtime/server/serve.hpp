#pragma once

// The server: one thread routes requests and runs sessions, and the host's pool does what blocks.

#include <functional>
#include <string>
#include <vector>

#include "runtime/host/fleet_options.hpp"
#include "runtime/sessions/open_store.hpp"

namespace perdure {

struct ServeOptions {
  FleetOptions fleet{.max_running = 2000, .grace = 25};  // Kubernetes allows 30 seconds.
  std::string address = "127.0.0.1";
  int port = 7383;
  std::vector<std::string> hosts;    // Besides the names of loopback.
  std::vector<std::string> origins;  // Of the pages that may call it; "*" stands for any.
  bool attached = false;             // To the program that holds the other end of standard input.
  std::string token;
};

// Serves until a signal, and then lets calls with effects finish. `on_ready` is given the URL.
void serve(const OpenStore& storage, const ServeOptions& options,
           const std::function<void(const std::string&)>& on_ready);

}  // namespace perdure
