#pragma once

// Promise 6 in one session: no wake-up or signal is lost, and no timer fires early. It keeps its
// own books of timers and signals. `stored` is what the log has so far.

#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "state/session.hpp"

namespace perdure::sim {

class WaitReferee {
 public:
  // That of the root session, which keeps the signals. Null if this is one.
  const WaitReferee* root = nullptr;

  // Both come before `entry` is applied. The first is not for an entry that a fork inherits.
  void check_new(const Session& stored, const Entry& entry) const;
  void follow(const Session& stored, const Entry& entry);

  void posted(const Event& decision);

  // Whether one of its calls waits with a timer, or for an event that has come.
  [[nodiscard]] bool is_owed_a_waking(const Session& stored) const;

 private:
  struct Taken {
    Signalled signal;
    std::string under;  // The root's call, if a subagent has taken it.
  };

  [[nodiscard]] const WaitReferee& keeper() const { return root != nullptr ? *root : *this; }
  void check_timer(const Call& call, const TimeUp& up, Milliseconds now) const;
  void take(const SignalTaken& taken);

  std::map<std::string, Milliseconds> ends_;  // By call, as are the next two.
  std::map<std::string, Milliseconds> deadlines_;
  std::map<std::string, std::string> awaited_;
  std::vector<Signalled> in_inbox_;
  std::deque<Signalled> free_;
  std::vector<std::pair<std::string, Taken>> taken_;  // With the call that waited, in order.
  std::set<std::string> keys_;
};

}  // namespace perdure::sim
