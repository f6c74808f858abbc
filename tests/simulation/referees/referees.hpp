#pragma once

// The referees of all sessions, subagents among them, and where each session lives. A store is
// known to them by a name, its place.

#include <map>
#include <string>
#include <vector>

#include "referees/referee.hpp"

namespace perdure::sim {

class Referees {
 public:
  bool thorough = false;           // See Referee.
  bool agents_may_change = false;  // At any time, as a server reads their files again.
  EffectReferee effects;

  [[nodiscard]] Referee& of(const std::string& id);
  [[nodiscard]] const std::map<std::string, Referee>& all() const { return referees_; }

  // The sessions that people run, in the order of their first commits, but for deleted ones.
  [[nodiscard]] const std::vector<std::string>& roots() const { return roots_; }

  // The place of its root, which is the source while that is in a bundle. Empty if it has none.
  [[nodiscard]] std::string home_of(const std::string& id) const;

  // Whether it has stopped, and a timer or a signal is to let it or a subagent go on.
  [[nodiscard]] bool is_owed_a_waking(const std::string& id) const;

  // A commit away from home is part of an import, and is read once the session has arrived.
  void committed(Store& store, const std::string& place, const Write& write,
                 const Referee::OnEntry& on_entry);
  void arrived(Store& store, const std::string& place, const std::string& root);
  void deleted(const std::string& root);

  // Its client has been told to try again, and so has left it. It stands for itself from now on.
  void abandoned(const std::string& root) { families_.at(root) = root; }

  // A tool really starts.
  void started(const std::string& place, const Tool& tool, const Invocation& invocation);

  // A chat client is sent a reply's calls of its own tool, which it may then run.
  void handed_out(const std::vector<Invocation>& calls);

  // Whether a `once` call has acted in any session that has this task.
  [[nodiscard]] bool has_had_effect(const std::string& task) const;

 private:
  // A call does not repeat those that were asked for `together` with it.
  void judge_effect(const std::string& place, const Tool& tool, const Invocation& invocation,
                    const std::vector<Invocation>& together = {});
  [[nodiscard]] std::string family_of(const std::string& id) const;

  std::map<std::string, Referee> referees_;
  std::vector<std::string> roots_;
  std::map<std::string, std::string> homes_;  // By root, as is the next.
  std::map<std::string, std::string> families_;
};

// The variable `order` of a session, or else its first message. A client's retries share it.
[[nodiscard]] std::string task_of(const Referee& referee);

}  // namespace perdure::sim
