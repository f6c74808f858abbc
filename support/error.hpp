#pragma once

// How an operation fails. An Error is a value that any thread may throw and copy.

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

namespace perdure {

enum class ErrorCode : int;  // Listed in error_codes.hpp, so that a new one rebuilds few files.

// Ends the operation that a user asked for. The message names the cause, and no command, flag or
// route: by the code and the facts, each front end adds the next step in its own terms.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    failed,       // The machine let us down: a full disk, a missing permission.
    damaged,      // Stored data does not read back as it was written.
    bad_input,    // The user can correct it.
    owned,        // Another process has the session.
    unavailable,  // The database is out of reach, or our lease on it has run out.
  };
  using Facts = std::map<std::string, std::string>;

  Error(Kind kind, const std::string& message, ErrorCode code = {}, Facts facts = {});

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] ErrorCode code() const { return code_; }
  [[nodiscard]] const Facts& facts() const { return *facts_; }

  // The same error with another message, for a caller that adds where it happened.
  [[nodiscard]] Error reworded(const std::string& message) const;

 private:
  Kind kind_;
  ErrorCode code_;
  std::shared_ptr<const Facts> facts_;  // An exception is copied without throwing.
};

[[nodiscard]] Error bad_input(const std::string& message, ErrorCode code = {},
                              Error::Facts facts = {});

// "`action`: " and the text of the current errno.
[[nodiscard]] Error system_failure(const std::string& action);

// Why something is not allowed, or nothing if it is. For refusals that a run survives.
using Refusal = std::optional<std::string>;

// Throws a refusal as bad input, with `prefix` before it.
void throw_if_refused(const Refusal& refusal, const std::string& prefix = {});

// The message of the `damaged` Error that `work` throws, if it does. Any other failure passes.
[[nodiscard]] Refusal damage_in(const std::function<void()>& work);

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

// What `failure` says of itself.
[[nodiscard]] std::string message_of(const std::exception_ptr& failure);

}  // namespace perdure

// A broken invariant stops the program, in release builds too: the store holds the last good state.
#define PERDURE_CHECK(condition) \
  ((condition) ? void() : ::perdure::check_failed(#condition, __FILE__, __LINE__))
