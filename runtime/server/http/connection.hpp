#pragma once

#include <cstddef>
#include <list>
#include <memory>

#include <boost/asio/ip/tcp.hpp>

#include "runtime/server/http/exchange.hpp"

namespace perdure {

// Reads one client's requests in turn, within the limits on their size and time, and sends what the
// handlers answer.
class HttpConnection {
 public:
  virtual ~HttpConnection() = default;

  // Whether closing it would cut no request or response short.
  [[nodiscard]] virtual bool is_idle() const = 0;

  // It leaves `HttpConnections::open`, and drops what its Reply kept.
  virtual void close() = 0;
};

// What the connections of one listener share. All of them are closed before it goes.
struct HttpConnections {
  EventLoop* loop = nullptr;
  HttpHandlers handlers;
  std::list<std::shared_ptr<HttpConnection>> open;  // Those that have waited longest come first.
  std::size_t buffered = 0;                         // The bytes of all bodies in memory.
};

void start_connection(HttpConnections& all, boost::asio::ip::tcp::socket socket);

}  // namespace perdure
