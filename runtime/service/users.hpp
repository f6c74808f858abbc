#pragma once

// The operation that lets a user's own program, such as a page in a browser, use the server.

#include <string>

#include "runtime/service/types/requester.hpp"

namespace perdure {

struct TokenRequest {
  std::string user;
  Json expires_in;  // Seconds, or an age such as "15m". Null is an hour.
  bool may_approve = false;
  static constexpr std::array required = {"user"};
};
BOOST_DESCRIBE_STRUCT(TokenRequest, (), (user, expires_in, may_approve))

struct UserToken {
  std::string token;
  std::string expires_at;
};
BOOST_DESCRIBE_STRUCT(UserToken, (), (token, expires_at))

// For an operator only. The token is durable when this returns, and cannot be shown again.
[[nodiscard]] UserToken create_token(const Requester& who, const TokenRequest& request);

}  // namespace perdure
