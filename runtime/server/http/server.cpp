#include "runtime/server/http/server.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/server/http/connection.hpp"
#include "support/error.hpp"

namespace perdure {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t max_connections = 4096;

struct Server {
  HttpConnections connections;
  tcp::acceptor acceptor;
  Handle retry;
};

// At the limit, a client that has asked for nothing makes way, so holding connections blocks
// nobody.
bool make_room(Server& server) {
  if (server.connections.open.size() < max_connections) {
    return true;
  }
  const auto idle = std::ranges::find_if(server.connections.open, &HttpConnection::is_idle);
  if (idle == server.connections.open.end()) {
    return false;
  }
  (*idle)->close();
  return true;
}

void accept(const std::shared_ptr<Server>& server) {
  server->acceptor.async_accept([server](error_code error, tcp::socket socket) {
    if (!server->acceptor.is_open()) {
      return;
    }
    if (error) {  // Out of descriptors, most likely.
      server->retry = server->connections.loop->after(100, [server] { accept(server); });
      return;
    }
    if (make_room(*server)) {
      static_cast<void>(socket.set_option(tcp::no_delay(true), error));
      start_connection(server->connections, std::move(socket));
    }
    accept(server);
  });
}

}  // namespace

Listener listen(EventLoop& loop, const std::string& address, int port, HttpHandlers handlers) {
  try {
    const tcp::endpoint endpoint(
        asio::ip::make_address(address == "localhost" ? "127.0.0.1" : address),
        static_cast<unsigned short>(port));
    tcp::acceptor acceptor(loop.io(), endpoint);
    const auto server =
        std::make_shared<Server>(HttpConnections{&loop, std::move(handlers)}, std::move(acceptor));
    accept(server);
    const auto stop = [server](Server*) {
      error_code ignored;
      static_cast<void>(server->acceptor.close(ignored));
      server->retry.reset();
      while (!server->connections.open.empty()) {
        server->connections.open.front()->close();
      }
    };
    return {server->acceptor.local_endpoint().port(), Handle(server.get(), stop)};
  } catch (const boost::system::system_error& error) {
    throw bad_input(fmt::format("cannot listen on {} port {}: {}; see --host and --port", address,
                                port, error.code().message()));
  }
}

}  // namespace perdure
