#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

namespace perdure {

// Ends the operation that a user asked for. The message names the cause and the next step.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    failed,       // The machine let us down: a full disk, a missing permission.
    damaged,      // Stored data does not read back as it was written.
    bad_input,    // The user can correct it.
    owned,        // Another process has the session.
    unavailable,  // The database is out of reach, or our lease on it has run out.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

[[nodiscard]] inline Error bad_input(const std::string& message) {
  return {Error::Kind::bad_input, message};
}

// "`action`: " and the text of the current errno.
[[nodiscard]] Error system_failure(const std::string& action);

// Why something is not allowed, or nothing if it is. For refusals that a run survives.
using Refusal = std::optional<std::string>;

// The message of the `damaged` Error that `work` throws, if it does. Any other failure passes.
[[nodiscard]] Refusal damage_in(const std::function<void()>& work);

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

// What `failure` says of itself.
[[nodiscard]] std::string message_of(const std::exception_ptr& failure);

}  // namespace perdure

// A broken invariant stops the program, in release builds too: the store holds the last good state.
#define PERDURE_CHECK(condition) \
  ((condition) ? void() : ::perdure::check_failed(#condition, __FILE__, __LINE__))
