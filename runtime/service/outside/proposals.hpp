#pragma once

// What a program's requests mean for its session, as events. Each function throws, and so changes
// nothing, if the request does not apply. Only call_of_agent() does any I/O.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/types/requester.hpp"

namespace perdure {

// A call that a program wants, whether or not it has been made before.
struct WantedCall {
  std::string key;
  Tool tool;  // A function, a subagent, or one of the two tools that wait.
  std::string arguments;
  std::optional<Subagent> subagent;
  bool again = false;  // If the call under that key has failed, another takes its place.
};

[[nodiscard]] WantedCall call_of_sleep(const std::string& key, double seconds);
[[nodiscard]] WantedCall call_of_wait(const std::string& key, const std::string& name,
                                      std::optional<double> deadline);

// Hands a task to the served agent of the settings, as a subagent of session `id`. It blocks.
[[nodiscard]] WantedCall call_of_agent(const Requester& who, const std::string& id,
                                       const std::string& key, const Settings& settings,
                                       const std::string& task);

// Throws a `call_mismatch` Error unless that is the call which is wanted. The length of a wait is
// not compared, since programs work it out from the clock.
void require_match(const std::string& id, const ProgramCalled& made, const WantedCall& wanted);

// Makes the call, or if `open` is its id, asks for that one again.
[[nodiscard]] std::vector<Event> events_to_begin(const Session& session, const WantedCall& wanted,
                                                 const std::string& open);

// A call that has not acted ends at once. Any other is left to finish, and is not tried again.
[[nodiscard]] std::vector<Event> events_to_drop(const Session& session, const Call& call);

BOOST_DEFINE_ENUM_CLASS(ProgramEnding, done, failed, waiting)

struct StopRequest {
  std::string program;
  ProgramEnding status = ProgramEnding::done;
  std::string output;                // The result, or why it failed.
  std::vector<std::string> awaited;  // For `waiting`: the keys that it takes to be waiting.
  static constexpr std::array required = {"status"};
};
BOOST_DESCRIBE_STRUCT(StopRequest, (), (program, status, output, awaited))

// Throws an `owned` Error while a call is under way, or if an awaited one has news: the program
// would otherwise sleep through it.
[[nodiscard]] std::vector<Event> events_to_stop(const Session& session, const StopRequest& request);

}  // namespace perdure
