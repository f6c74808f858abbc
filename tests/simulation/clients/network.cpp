#include "clients/network.hpp"

#include <utility>

#include "referees/chronicle.hpp"

namespace perdure::sim {

std::optional<Response> Flight::poll(const Network& network) {
  if (!connection_->response && !connection_->is_closed) {
    if (network.times_out()) {
      happened("client hung up");
      connection_.reset();
    }
    return std::nullopt;
  }
  std::optional<Response> response = std::exchange(connection_, nullptr)->response;
  if (response && network.loses_response()) {
    happened("response lost");
    return std::nullopt;
  }
  return response;
}

bool is_retried(const Response& response) {
  const int status = response.status;
  return status == 408 || status == 409 || status == 429 || status >= 500;
}

}  // namespace perdure::sim
