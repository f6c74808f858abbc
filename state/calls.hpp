#pragma once

// The life of a call: its events, and the state that they leave.
// docs/internals/architecture.md has the diagram.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/seq.hpp"
#include "state/definition/tool.hpp"
#include "state/usage.hpp"
#include "support/image.hpp"

namespace perdure {

struct StepCalled {
  static constexpr std::string_view type = "step_called";
  std::string step;
  std::string call;
  std::string arguments;
  // From this event: when the call may start, and when it has to be over. 0 for neither.
  Milliseconds delay = 0;
  Milliseconds deadline = 0;
  std::size_t item = 0;
  int attempt = 1;
  std::string undo;  // If set, it makes the latest Undo, and this is its tool.
  bool operator==(const StepCalled&) const = default;
};

// Why a call waits.
enum class Hold {
  // For a person's approval:
  approval,      // Its tool asks for that.
  untrusted,     // It came in a bundle.
  copied,        // The session that this one is a copy of may run it too.
  in_doubt,      // It may repeat a call whose outcome is unknown. Settling that lets it go too.
  repeat,        // It would repeat a call that succeeded.
  same_key,      // A call with its key and other arguments succeeded.
  other_branch,  // Another branch of the family has made it.
  unverified,    // A call like it failed, and the check cannot rule out that it acted.
  namesake,      // Another agent has made it with another tool of that name.
  renamed,       // It was made with a tool that the agent has lost, which may be this one.
  login,         // Its server turned it away for want of one. Resuming lets it go too.
  undo,          // It is an undo that has failed. Resuming lets it go too, unless it is gated.
  // For its result, or for what its server has asked, from outside:
  answer,
  // For no person:
  time,   // It is a sleep, or has a delay.
  event,  // For a signal.
  // For its subagent, which has stopped:
  subagent,
  subagent_asleep,
  subagent_at_limit,
  subagent_failed,
};

// A call begins to wait, or waits for another reason now.
struct ApprovalAsked {
  static constexpr std::string_view type = "approval_asked";
  std::string call;
  Hold hold = Hold::approval;
  std::vector<std::string> precedents;  // The earlier calls that it would repeat.
  bool gated = false;                   // It needs approval whatever becomes of those.
  // For `login`: what is missing, and how to give it. For `event`: the name.
  std::string detail;
  Milliseconds limit = 0;  // For how long it waits; 0 for no limit.
  bool operator==(const ApprovalAsked&) const = default;
};

struct Approved {
  static constexpr std::string_view type = "approved";
  std::string call;
  Seq seen = 0;            // The last event that the person could know of.
  std::string arguments;   // If the person changed them.
  std::string key;         // As for Queued.
  std::string decided_by;  // See PastDecision.
  bool operator==(const Approved&) const = default;
};

struct Denied {
  static constexpr std::string_view type = "denied";
  std::string call;
  std::string reason;
  std::string key;         // As for Queued.
  std::string decided_by;  // See PastDecision.
  bool operator==(const Denied&) const = default;
};

// A question that an MCP server has put to a person in the middle of a call.
struct Elicitation {
  std::string server;
  std::string request;       // The parameters of `elicitation/create`, as JSON.
  std::string continuation;  // How to take the call up, for its runner. If empty, it starts over.
  std::string complaint;     // Why the last answer did not fit, if it is asked again.
  std::string answer;
  bool declined = false;
  bool operator==(const Elicitation&) const = default;
};

// A running call waits for an answer. It may have done a part, so to the ledger it stays open.
struct Elicited {
  static constexpr std::string_view type = "elicited";
  std::string call;
  Elicitation question;
  bool operator==(const Elicited&) const = default;
};

// The result of a call to a tool that is answered from outside, or the answer to an Elicitation.
struct Answered {
  static constexpr std::string_view type = "answered";
  std::string call;
  std::string text;
  std::string key;         // As for Queued.
  std::string decided_by;  // See PastDecision.
  bool operator==(const Answered&) const = default;
};

// The session's program has looked at a call that is about to start, or at the model's answer. If
// it objects, the call waits for approval, and the answer goes back for repair.
struct Reviewed {
  static constexpr std::string_view type = "reviewed";
  std::string call;       // Empty for the answer.
  std::string objection;  // Empty if there is none.
  bool operator==(const Reviewed&) const = default;
};

struct CallStarted {
  static constexpr std::string_view type = "call_started";
  std::string call;
  bool operator==(const CallStarted&) const = default;
};

// The attempt never began, as another session of the family started a like call at the same time.
struct CallWithdrawn {
  static constexpr std::string_view type = "call_withdrawn";
  std::string call;
  bool operator==(const CallWithdrawn&) const = default;
};

// Before a call runs, its tool's check is asked about an earlier one that failed.
struct CheckBegan {
  static constexpr std::string_view type = "check_began";
  std::string call;
  bool operator==(const CheckBegan&) const = default;
};

enum class CheckVerdict { cannot_tell, happened, not_happened };

struct CheckEnded {
  static constexpr std::string_view type = "check_ended";
  std::string call;
  std::string earlier;
  CheckVerdict verdict = CheckVerdict::cannot_tell;
  std::string output;
  bool operator==(const CheckEnded&) const = default;
};

// What lets a stopped subagent go on without a person.
struct SubagentWaits {
  bool is_asleep = false;
  Milliseconds wake_at = 0;  // 0 if it has no timer.
  std::vector<std::string> events;
  bool operator==(const SubagentWaits&) const = default;
};

// A subagent has stopped short of an answer. Its call goes on when the session is resumed, or when
// one of its waits ends.
struct CallPaused {
  static constexpr std::string_view type = "call_paused";
  std::string call;
  bool failed = false;  // Otherwise it waits for a person.
  bool at_limit = false;
  std::string reason;
  SubagentWaits waits;
  bool operator==(const CallPaused&) const = default;
};

// An attempt ended without saying whether it had acted.
struct CallLost {
  static constexpr std::string_view type = "call_lost";
  std::string call;
  std::string output;
  bool failed = false;  // It said that it failed, and its check is to tell whether it acted first.
  bool operator==(const CallLost&) const = default;
};

struct InvestigationBegan {
  static constexpr std::string_view type = "investigation_began";
  std::string call;
  bool operator==(const InvestigationBegan&) const = default;
};

// An interrupted call may run again.
struct CallCleared {
  static constexpr std::string_view type = "call_cleared";
  std::string call;
  bool may_have_happened = false;  // Then it is cleared only because repeating it is harmless.
  bool operator==(const CallCleared&) const = default;
};

enum class Outcome { succeeded, failed, unknown, not_run };

// Starts the output of a call whose outcome is unknown, by which a transcript still tells it.
inline constexpr std::string_view unknown_outcome = "Outcome unknown:";

struct CallFinished {
  static constexpr std::string_view type = "call_finished";
  std::string call;
  Outcome outcome = Outcome::succeeded;
  std::string output;         // Whole, and not necessarily UTF-8.
  std::size_t shown = 0;      // How many bytes of it the model gets.
  std::string step;           // For a step's call, which is no part of the conversation.
  std::vector<Image> images;  // Besides an output that is one itself.
  Usage usage;                // A subagent's.
  std::string earlier;        // If set, it did not run, and has the result of that call.
  bool operator==(const CallFinished&) const = default;
};

// A person says what became of an interrupted call, or of one with an unknown outcome.
struct Settled {
  static constexpr std::string_view type = "settled";
  std::string call;
  bool happened = false;
  std::string result;
  std::string key;         // As for Queued.
  std::string decided_by;  // See PastDecision.
  bool operator==(const Settled&) const = default;
};

enum class Origin { model, step, program };

enum class CallState {
  proposed,  // It may start, once its turn has come and the ledger allows it.
  waiting,   // See Hold.
  checking,  // See CheckBegan.
  running,
  interrupted,  // An attempt gave no verdict.
  investigating,
  in_doubt,  // Nothing could tell whether it acted. Only a person can settle it.
};

// Why a call will not start.
enum class Veto {
  none,
  cut_off,    // The reply ended inside its arguments.
  refused,    // The server refused to finish the reply.
  denied,     // By a person, who may have given a reason.
  cancelled,  // With the session.
  expired,    // It has waited for as long as it may. That is how a sleep ends.
  overdue,    // Its deadline has passed.
};

// An earlier call for which this one was held. An approval given since `asked_at` overrides it.
struct Precedent {
  std::string call;
  Seq asked_at = 0;
  bool operator==(const Precedent&) const = default;
};

struct Call {
  std::string id;
  std::string tool;
  std::string arguments;
  Origin origin = Origin::model;
  std::string step;  // The one that it carries out, or the key that its program gave it.
  CallState state = CallState::proposed;
  Hold hold = Hold::approval;  // While it waits.
  Veto veto = Veto::none;
  // Why a person denied it, why its subagent stopped, what login it lacks, or what left it in
  // doubt.
  std::string detail;

  bool gated = false;   // It needs approval whatever the agent's definition says by now.
  bool copied = false;  // The session that this one is a copy of may run it too.
  // Its program has yet to ask for it again since it waited or was interrupted, so nobody is there
  // to carry it out.
  bool is_unasked = false;
  Seq approved_at = 0;                // The last event that the approver could know of.
  std::vector<Precedent> precedents;  // Those of its latest hold come last.
  std::optional<std::string> review;  // The objection, once it is Reviewed.
  std::vector<CheckEnded> checks;
  std::vector<Elicitation> elicitations;  // The last is open while the call awaits an answer.

  Effect effect = Effect::none;  // The most harmful that its tool had when an attempt started.
  Milliseconds started_at = 0;
  Milliseconds timeout = 0;  // The longest that an attempt had.
  int losses = 0;
  std::string lost_output;
  bool may_have_happened = false;
  std::optional<std::string> settled_result;  // It was answered, or a person says that it happened.
  Seq finished_at = 0;                        // For a call in doubt, the event that says so.

  // state/waits.hpp has the rules for these. The moments are by the wall clock, and 0 for none.
  Milliseconds delay = 0;           // Set while it waits to start.
  Milliseconds due_at = 0;          // The end of its present wait.
  Milliseconds deadline_at = 0;     // When it has to be over.
  std::vector<std::string> events;  // The names that it or its subagent waits for.
  bool is_woken = false;            // Its subagent goes on for a timer or a signal.
  // The whole lengths of those two timers.
  Milliseconds wait_length = 0;
  Milliseconds deadline_length = 0;

  // For a step's call.
  std::size_t item = 0;
  int attempt = 1;
  bool undoes = false;
  bool has_failed = false;  // As in CallLost.
  bool operator==(const Call&) const = default;
};

// A finished `once` call, listed in the prompt after a fold so that the model does not make it
// again.
struct CompletedEffect {
  std::string call;
  std::string summary;  // The tool and the start of its arguments.
  Outcome outcome = Outcome::succeeded;
  Seq ref = 0;
  Seq reply = 0;  // The reply that proposed the call; 0 for a step's call.
  bool operator==(const CompletedEffect&) const = default;
};

// A person's word on a call in doubt, which the model has yet to take in.
struct Settlement {
  Call subject;
  Settled verdict;
  bool operator==(const Settlement&) const = default;
};

// What a person decided about a call, or that one cancelled the session.
struct PastDecision {
  std::string kind;  // The type of its event.
  std::string call;
  std::string tool;
  std::string by;  // "user:NAME", "operator" or "local:LOGIN". Format 1 did not record it.
  Milliseconds at = 0;
  bool happened = false;  // For a settlement.
  bool operator==(const PastDecision&) const = default;
};

// A call is in `open` until it has a result, and then in `in_doubt` if that is unknown. What else
// the family has done is in the ledger, which the store indexes.
struct Calls {
  std::vector<Call> open;
  std::vector<Call> in_doubt;
  std::vector<Settlement> settlements;
  std::vector<CompletedEffect> recent_effects;
  std::size_t older_effects = 0;
  std::vector<PastDecision> decisions;  // The latest few. The log has all.
  // The latest few that came into doubt after their server's questions. A repeat gets their
  // answers, since that server may never live long enough to be given one.
  std::vector<Call> answered;
  bool operator==(const Calls&) const = default;
};

[[nodiscard]] inline bool awaits_answer(const Call& call) {
  return call.state == CallState::waiting && call.hold == Hold::answer;
}

// Whether the answer goes to its server, and is not its result.
[[nodiscard]] inline bool is_elicited(const Call& call) {
  return awaits_answer(call) && !call.elicitations.empty();
}

// It has stopped at its server's question, or goes on from there, and so may have done a part.
[[nodiscard]] inline bool is_half_done(const Call& call) {
  return !call.elicitations.empty() && !call.elicitations.back().continuation.empty();
}

[[nodiscard]] inline bool awaits_login(const Call& call) {
  return call.state == CallState::waiting && call.hold == Hold::login;
}

[[nodiscard]] inline bool is_failed_undo(const Call& call) {
  return call.state == CallState::waiting && call.hold == Hold::undo;
}

[[nodiscard]] inline bool awaits_subagent(const Call& call) {
  return call.state == CallState::waiting && call.hold >= Hold::subagent;
}

[[nodiscard]] inline bool awaits_time(const Call& call) {
  return call.state == CallState::waiting && call.hold == Hold::time;
}

[[nodiscard]] inline bool awaits_event(const Call& call) {
  return call.state == CallState::waiting && call.hold == Hold::event;
}

// Whether it can be denied, and else approved or answered.
[[nodiscard]] inline bool awaits_person(const Call& call) {
  return call.state == CallState::waiting && call.hold <= Hold::answer;
}

}  // namespace perdure
