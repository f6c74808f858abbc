#pragma once

#include <map>
#include <set>
#include <string>

#include "state/session.hpp"
#include "tools/tool_runner.hpp"

namespace perdure::sim {

// What the world knows of a call, in whichever session and store it ran.
struct Truth {
  std::string session;
  int acts = 0;
  std::optional<std::string> output;  // The last that a tool, a check or a person gave for it.
};
using Truths = std::map<std::string, Truth>;  // By call.

// Promise 1: no call is repeated blindly. `stored` is what the log has so far.
class CallReferee {
 public:
  explicit CallReferee(Truths& truths) : truths_(&truths) {}

  void recorded(const Session& stored, const Event& event);
  void posted(const Event& decision);
  void started(const Session& stored, const Tool& tool, const Invocation& invocation,
               bool beside_others);
  void acted(const Tool& tool, const std::string& call);

 private:
  // An unknown outcome, until whoever might repeat it knows what became of it.
  struct Doubt {
    bool happened = false;
    std::set<std::string> approved_despite;
  };

  void finished(const CallFinished& result);
  void check_not_a_blind_repeat(const Tool& tool, const Call& call) const;

  Truths* truths_;
  std::map<std::string, Call> tried_;  // By id, as are the others.
  std::map<std::string, Doubt> doubts_;
  std::set<std::string> unused_starts_;
  std::set<std::string> approved_;
  std::set<std::string> denied_;
  std::set<std::string> done_steps_;
};

}  // namespace perdure::sim
