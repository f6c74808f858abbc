#pragma once

// Promise 1 within one session: a call starts only when its log and its people allow it. `stored`
// is what that log has so far.

#include <map>
#include <set>
#include <string>

#include "referees/effect_referee.hpp"

namespace perdure::sim {

class CallReferee {
 public:
  explicit CallReferee(EffectReferee& effects) : effects_(&effects) {}

  // Both come before `event` is applied. The first is not for an event that a fork inherits.
  void check_new(const Session& stored, const Event& event);
  void follow(const Session& stored, const Event& event);

  void posted(const Event& decision);

  // A call without an effect may start before its commit, which then has to hold it.
  [[nodiscard]] bool is_recorded(const std::string& call) const {
    return unused_starts_.contains(call);
  }
  void take_start(const std::string& call);

  void started(const Session& stored, const Tool& tool, const Invocation& invocation);

  // Whether the call is in the session's past, as against another branch's.
  [[nodiscard]] bool has_made(const std::string& call) const { return made_.contains(call); }

 private:
  // An unknown outcome, until whoever might repeat it knows what became of it.
  struct Doubt {
    Call call;
    bool happened = false;
    std::set<std::string> approved_despite;
  };

  void check_not_a_blind_repeat(const Tool& tool, const Call& call) const;

  EffectReferee* effects_;
  std::map<std::string, Doubt> doubts_;  // By call, as are the others.
  std::map<std::string, std::set<std::string>> said_to_repeat_;
  std::set<std::string> made_;
  std::set<std::string> unused_starts_;
  std::set<std::string> approved_;
  std::set<std::string> denied_;
  std::set<std::string> done_steps_;
};

}  // namespace perdure::sim
