#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace perdure::api {

// What running a call twice would do: nothing, the same as the first time, or harm.
enum class Effect { none, idempotent, once };

struct Call {
  std::string id;  // The same for every attempt and check, and unique across sessions.
  std::string tool;
  std::string json;  // The arguments, as a JSON object. Numbers keep their digits.
  std::map<std::string, std::string> arguments;  // Each of them: a string as it is, else as JSON.
  std::string session;                           // These two are set for a tool's functions.
  std::string user;                              // The session's; empty if it has none.
};

// Thrown by a tool that has done nothing. The call fails, and the model is told why.
class ToolError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Thrown by a tool that may have acted. The call is then settled as it is after a crash.
class OutcomeUnknown : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The functions are called one at a time, and the run waits for each: they need no locks, a check
// never races an attempt, and nothing times them out.
struct Tool {
  std::string name;  // 1 to 64 ASCII letters, digits, '_' and '-'.
  std::string description;
  std::string parameters;  // A JSON Schema that arguments are held to. Empty for any object.
  Effect effect = Effect::once;
  std::vector<std::string> key;  // The parameters that make two calls the same effect.
  bool approval = false;         // Whether each call waits for Store::approve.

  // Called once the call's start is durable, and returns its result. A std::exception other than
  // ToolError counts as OutcomeUnknown if the tool is `once` and has a key, or if it is a
  // std::system_error for a timeout or a lost connection. Otherwise it fails the call, and the
  // model is told its what(). Any other exception leaves the run as a crash would.
  std::function<std::string(const Call&)> run;

  // Optional. Finds out about an interrupted call: it returns the result if the call happened,
  // nothing if it did not, and throws a std::exception if it cannot tell.
  std::function<std::optional<std::string>(const Call&)> check;

  // How long after its start an attempt may still act, such as by a request that is on its way.
  // Until then, "it did not happen" is not believed, and the check is asked again afterwards.
  std::chrono::milliseconds settling{0};

  // Optional. Asked once, before a call starts. If it returns true or throws a std::exception, the
  // call waits for Store::approve.
  std::function<bool(const Call&)> needs_approval;

  // After this long a call that waits for approval is denied. With 0 it waits for ever.
  std::chrono::milliseconds approval_deadline{0};
};

}  // namespace perdure::api
