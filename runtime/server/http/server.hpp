#pragma once

// HTTP/1.1 on the event loop: Boost.Beast, kept out of other files for their build time.

#include <string>

#include "runtime/server/http/exchange.hpp"

namespace perdure {

struct Listener {
  int port = 0;
  Handle listening;  // Dropping it closes all connections too.
};

// Throws bad input if it cannot listen there.
[[nodiscard]] Listener listen(EventLoop& loop, const std::string& address, int port,
                              HttpHandlers handlers);

}  // namespace perdure
