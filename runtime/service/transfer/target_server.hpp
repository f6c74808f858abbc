#pragma once

// The requests that the source of a move makes to its target. Each blocks until it has an outcome.

#include <optional>
#include <string>

#include "runtime/service/transfer/moves.hpp"
#include "support/net/http.hpp"

namespace perdure {

class TargetServer {
 public:
  // Throws bad input for a URL or a token that cannot be used. `who` outlives it.
  TargetServer(const Requester& who, const MoveRequest& request);

  // Without a slash at its end.
  [[nodiscard]] const std::string& url() const { return url_; }

  // Gives the ticket, or throws what the server objects.
  [[nodiscard]] std::string open(const std::string& agent);

  struct Failure {
    Error error;
    bool may_have_arrived = true;
  };

  // Sends the file once. Nothing if the session has arrived.
  [[nodiscard]] std::optional<Failure> send(const std::string& ticket, int bundle);

  // Whether the session has arrived, once no import of it is under way. Throws if that is not told.
  [[nodiscard]] bool close(const std::string& ticket);

 private:
  [[nodiscard]] HttpResponse post(const std::string& path, HttpRequest request);
  [[nodiscard]] Error error_in(const HttpResponse& response) const;

  const Requester* who_;
  MoveRequest request_;
  std::string url_;
  EventLoop loop_;
  HttpClient http_{loop_};
};

}  // namespace perdure
