#include "support/error.hpp"

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "support/error_codes.hpp"
#include "support/text.hpp"

namespace perdure {

Error::Error(Kind kind, const std::string& message, ErrorCode code, Facts facts)
    : std::runtime_error(message),
      kind_(kind),
      code_(code),
      facts_(std::make_shared<const Facts>(std::move(facts))) {}

Error Error::reworded(const std::string& message) const { return {kind_, message, code_, *facts_}; }

Error bad_input(const std::string& message, ErrorCode code, Error::Facts facts) {
  return {Error::Kind::bad_input, message, code, std::move(facts)};
}

void throw_if_refused(const Refusal& refusal, const std::string& prefix) {
  if (refusal) {
    throw bad_input(prefix + *refusal);
  }
}

std::string advice_on(const Error& error, const Advice& advice) {
  const auto found = advice.find(error.code());
  std::string text(found == advice.end() ? "" : found->second);
  for (const auto& [name, value] : error.facts()) {
    text = replace_all(text, "{" + name + "}", value);
  }
  return text;
}

std::string with_advice(const Error& error, const Advice& advice) {
  const std::string text = advice_on(error, advice);
  return text.empty() ? error.what() : fmt::format("{}; {}", error.what(), text);
}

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
