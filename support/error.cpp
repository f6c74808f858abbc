#include "support/error.hpp"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include <fmt/core.h>

namespace perdure {

Error system_failure(const std::string& action) {
  return {Error::Kind::failed, action + ": " + std::generic_category().message(errno)};
}

void check_failed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "perdure: bug: {}:{}: {} does not hold\n", file, line, condition);
  std::abort();
}

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  }
}

Refusal damage_in(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::damaged) {
      throw;
    }
    return error.what();
  }
}

}  // namespace perdure
