#include "runtime/service/users.hpp"

#include <cmath>

#include "runtime/service/types/age.hpp"
#include "runtime/service/types/tokens.hpp"
#include "tools/external_tool.hpp"

namespace perdure {
namespace {

Milliseconds lifetime_in(const Json& given) {
  constexpr double hour = 3600;
  const double seconds = given.is_string() ? static_cast<double>(age_in(given.text())) / 1000
                                           : given.number().value_or(hour);
  if (seconds < 1 || seconds > 30 * 24 * hour) {
    throw bad_input("a token expires after 1 second to 30 days");
  }
  return std::llround(seconds * 1000);
}

}  // namespace

UserToken create_token(const Requester& who, const TokenRequest& request) {
  PERDURE_CHECK(who.user.empty());
  throw_if_refused(request.user.empty() ? "a token needs a user" : check_user(request.user));
  const Grant grant{request.user, request.may_approve,
                    wall_clock() + lifetime_in(request.expires_in)};
  return {issue_token(*who.storage.store, grant), format_time(grant.expires_at)};
}

}  // namespace perdure
