#pragma once

// Promise 1 across sessions: no effect happens twice unless a person says so. This referee goes by
// what the tools really did and by the table in docs/concepts.md. It never asks the product's
// ledger.

#include <functional>
#include <map>
#include <set>
#include <string>

#include "state/session.hpp"
#include "tools/tool_runner.hpp"

namespace perdure::sim {

using Arguments = std::map<std::string, std::string>;  // As text, so that 17 and "17" are one.

[[nodiscard]] Arguments arguments_in(const std::string& json);

// Whether the values of the tool's key are equal, which they are if it has none.
[[nodiscard]] bool same_key(const Tool& tool, const Arguments& one, const Arguments& other);

// It is the same for the items of one step, and for their undos. It is empty for any other call.
[[nodiscard]] std::string batch_of(const Call& call);

[[nodiscard]] inline bool are_of_one_batch(const Call& one, const Call& other) {
  return !batch_of(one).empty() && batch_of(one) == batch_of(other);
}

// What the world knows of a call, in whichever session and store it ran.
struct Truth {
  // What any log or inbox says of its latest attempt.
  enum class Report { nothing, failure, verdict };

  std::string session;
  std::string tool;
  Arguments arguments;
  std::string batch;
  bool is_once = false;
  int acts = 0;
  Report report = Report::verdict;
  bool is_ruled_out = false;      // Its check has found that it did not happen.
  bool is_undone = false;         // Or it is itself an undo.
  bool is_overridden = false;     // A person who was told of it let another call repeat it.
  std::set<std::string> outputs;  // That a tool, a check or a person gave for it.
  std::set<std::string> aliases;  // The calls that got its result in place of running.
  std::set<std::string> places;   // The stores and bundles that can know of its latest attempt.
};

class EffectReferee {
 public:
  // How an earlier call stands to the session that makes a new one.
  enum class Kinship { stranger, own_past, other_branch };

  struct Start {
    const Tool* tool;
    const Invocation* invocation;
    std::string place;
    std::function<Kinship(const std::string& call, const Truth&)> kinship;
    // Whether a session in this store still has the call open or in doubt.
    std::function<bool(const std::string& call, const Truth&)> can_be_settled;
    std::string batch;
  };

  // What really happens.
  void started(const Start& start);
  void acted(const std::string& call);
  void gave(const std::string& call, const std::string& output);
  [[nodiscard]] Finding check(const std::string& call);  // It tells the truth.

  // What a log is told. `call` is as it was before the event.
  void finished(const Session& stored, const Call& call, const CallFinished& result);
  void note_log(const std::string& nonce) { nonces_.insert(nonce); }
  [[nodiscard]] bool knows_one_log() const { return nonces_.size() == 1; }
  void start_stored(const std::string& call) { arrived_since_start_[call].clear(); }
  void undone(const std::string& call) { truths_[call].is_undone = true; }
  void cleared(const std::string& call);

  // What a person decides. `shown` has the calls that an approved one was said to repeat.
  void approved(const std::string& call, const std::set<std::string>& shown);
  void settled(const Settled& verdict);

  // For a subagent's call, whether any call under it has.
  [[nodiscard]] bool has_acted(const std::string& call) const;

  [[nodiscard]] const std::map<std::string, Truth>& truths() const { return truths_; }

  // A bundle takes along what its store knows, and brings that to the next.
  void carry(const std::string& from, const std::string& to);
  void forget(const std::string& place);

 private:
  void check_repeat(const Start& start, const Arguments& arguments, const std::string& id,
                    Truth& earlier);
  [[nodiscard]] bool was_shown(const std::string& call, const std::string& id,
                               const Truth& earlier) const;
  [[nodiscard]] bool was_shown_its_like(const std::string& call, const Tool& tool,
                                        const Truth& earlier) const;
  void check_reuse(const Tool& tool, const Call& call, const CallFinished& result);
  void check_subagent(const Call& call, const CallFinished& result) const;

  std::map<std::string, Truth> truths_;  // By call, as is the next.
  std::map<std::string, std::set<std::string>> shown_;
  std::set<std::string> nonces_;  // One for each session, subagent, fork and import.
  // For each call whose start is stored and that has not begun: the calls that bundles have brought
  // since, and where. Those come after it, as no look at the ledger can be the very last instant.
  std::map<std::string, std::set<std::pair<std::string, std::string>>> arrived_since_start_;
};

// The call of a root session under which one was made: itself, or that of its subagent.
[[nodiscard]] std::string root_call(const std::string& call, const Truth& truth);

}  // namespace perdure::sim
