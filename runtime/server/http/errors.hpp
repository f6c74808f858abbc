#pragma once

// How a failure becomes a response.

#include <memory>
#include <stdexcept>

#include "runtime/server/http/exchange.hpp"

namespace perdure {

// Ends a request with a status that no kind of Error stands for.
class HttpError : public std::runtime_error {
 public:
  HttpError(int status, const std::string& message, std::vector<Header> headers = {})
      : std::runtime_error(message),
        status_(status),
        headers_(std::make_shared<std::vector<Header>>(std::move(headers))) {}

  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] const std::vector<Header>& headers() const { return *headers_; }

 private:
  int status_;
  std::shared_ptr<std::vector<Header>> headers_;  // An exception is copied without throwing.
};

// In the shape that OpenAI's clients read. Its `code` is its `type`, and it has no `facts`.
[[nodiscard]] Json error_body(int status, const std::string& message);
[[nodiscard]] Response error_response(int status, const std::string& message);

// For the exception that is being handled. An Error gives its code and facts, and gets advice that
// names routes.
[[nodiscard]] Response current_error();

}  // namespace perdure
