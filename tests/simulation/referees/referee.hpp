#pragma once

#include <functional>
#include <string>
#include <vector>

#include "checkpoints/reader.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "referees/call_referee.hpp"
#include "referees/request_referee.hpp"
#include "referees/step_referee.hpp"
#include "referees/wait_referee.hpp"

namespace perdure::sim {

// Holds one session to the promises, and stops the program at the first that it breaks. It keeps
// its own books, from the stored bytes and from what the world saw, and follows the session through
// crashes and moves.
class Referee {
 public:
  // A thorough one also loads the session after each commit, and has each request explained.
  Referee(EffectReferee& effects, bool thorough)
      : calls(effects), steps(effects), thorough_(thorough) {}

  // Reads what is new. `on_entry` is called once stored() has taken each entry.
  using OnEntry = std::function<void(const Entry&)>;
  void committed(const Log& log, const OnEntry& on_entry = [](const Entry&) {});
  void posted(const Event& decision);

  // For a fork's first commit.
  void inherit(const Log& log, const Referee& parent);

  // Reads all of the log again, loads the session, and has the request of `turn` explained.
  void audit(const Log& log, int turn) const;

  void check_files() const;

  // An observer is told of `entry`, by a run whose session is `live`.
  void reported(const Session& live, const Entry& entry) const;

  [[nodiscard]] bool has_empty_inbox() const { return inbox_.empty(); }
  [[nodiscard]] const Session& stored() const { return stored_; }
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const std::vector<Event>& posts() const { return posts_; }  // All there ever were.

  CallReferee calls;
  StepReferee steps;
  WaitReferee waits;
  RequestReferee requests;
  bool agent_may_change = true;  // The person who last resumed it asked for that.

 private:
  struct Posted {
    Event decision;
    bool recorded = false;
    bool refusable = false;
  };

  void follow(const Entry& entry);
  void check_new(const Log& log, const Entry& entry);
  void match_letter(const Event& event, std::size_t drained);
  void check_recall(const Log& log, const Folded& fold) const;
  void check_explanation(const Log& log, int turn) const;

  bool thorough_;
  Session stored_;
  std::vector<Entry> entries_;
  FileHistory files_;
  std::vector<Posted> inbox_;
  std::vector<Event> posts_;
};

}  // namespace perdure::sim
