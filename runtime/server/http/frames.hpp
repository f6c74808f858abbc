#pragma once

// Many requests at once over one WebSocket. docs/internals/client-protocol.md describes the frames.
// Each goes through the handlers as any request does, with the Host, Origin and Authorization of
// the handshake. Only the server's own file includes this, as Asio is slow to compile.

#include <cstddef>
#include <functional>

#include <boost/asio/ip/tcp.hpp>

#include "runtime/server/http/exchange.hpp"

namespace perdure {

// For a request, framed or not.
inline constexpr std::size_t max_head_bytes = std::size_t{16} << 10U;
inline constexpr std::size_t max_body_bytes = std::size_t{32} << 20U;

// Answers the handshake, and serves until the handle is dropped. To each open request that is its
// client leaving. `on_end` is told, in a later round, that the client has gone or broken the
// protocol. The handlers outlive the handle.
[[nodiscard]] Handle serve_frames(EventLoop& loop, boost::asio::ip::tcp::socket socket,
                                  const Request& handshake, const HttpHandlers& handlers,
                                  std::function<void()> on_end);

}  // namespace perdure
