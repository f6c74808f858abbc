#pragma once

// Promise 1 for the items of steps: each is done once, and after a rollback each that has acted is
// undone once, latest first. `stored` is what the log has so far.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "referees/effect_referee.hpp"

namespace perdure::sim {

class StepReferee {
 public:
  explicit StepReferee(EffectReferee& effects) : effects_(&effects) {}

  // Both come before `entry` is applied. The first is not for an entry that a fork inherits.
  void check_new(const Session& stored, const Entry& entry) const;
  void follow(const Session& stored, const Entry& entry);

 private:
  struct Item {
    Seq done_at = 0;
    bool is_skipped = false;
    bool needs_undo = false;  // Its own call has succeeded, and its step has an undo.
    bool is_undone = false;   // Or a person has denied its undo.
    std::vector<std::string> calls;
  };
  using Place = std::pair<std::string, std::size_t>;  // A step, and the number of an item.

  [[nodiscard]] Item item_at(const Place& place) const;
  void check_call(const Session& stored, const StepCalled& called) const;
  void check_undo(const StepCalled& called) const;
  void check_completed(const Step& step) const;
  void check_all_undone(const Session& stored) const;
  void succeed(const Session& stored, const Call& call, Seq seq, bool is_own);

  EffectReferee* effects_;
  std::map<Place, Item> items_;
  bool is_undoing_ = false;
};

}  // namespace perdure::sim
