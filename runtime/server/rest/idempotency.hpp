#pragma once

// HTTP's part of idempotency keys. For the loop's thread only.

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "runtime/server/http/exchange.hpp"

namespace perdure {

// The responses to the latest requests with an Idempotency-Key. What must not happen twice even
// after a restart, such as a new session or a message, also carries its key into the store.
class KeptResponses {
 public:
  // `hash` stands for the request. False if it has answered, as the request was made before. Throws
  // an HttpError if the key was used for another request, or for one that is still under way.
  [[nodiscard]] bool admit(const std::string& key, const std::string& hash, const std::string& user,
                           Reply& reply);

  // Drops the responses to the user's requests, and those about the user's sessions.
  void forget(const std::string& user);

 private:
  struct Known {
    std::string request;  // A hash.
    std::string user;
    std::optional<Response> response;
  };

  void remember(const std::string& key, const Response& response);

  std::map<std::string, Known> known_;
  std::deque<std::string> order_;
  std::size_t bytes_ = 0;
};

}  // namespace perdure
