#pragma once

// What the network does between a client and the servers.

#include <functional>
#include <memory>

#include "cluster.hpp"

namespace perdure::sim {

struct Network {
  std::function<std::size_t()> server = [] { return 0; };  // Which one a request reaches.
  std::function<bool()> times_out = [] { return false; };  // While the client waits.
  std::function<bool()> loses_response = [] { return false; };
};

// One attempt at a request, as its client sees it.
class Flight {
 public:
  [[nodiscard]] bool is_under_way() const { return connection_ != nullptr; }
  void begin(std::shared_ptr<Connection> connection) { connection_ = std::move(connection); }

  // Gives the response once, if it has come.
  [[nodiscard]] std::optional<Response> poll(const Network& network);

 private:
  std::shared_ptr<Connection> connection_;
};

// Whether common clients send the request again by themselves.
[[nodiscard]] bool is_retried(const Response& response);

}  // namespace perdure::sim
