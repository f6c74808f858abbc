#pragma once

// The parts of apply() that have files of their own. Each event has met no objection, and the
// session's `seq` and `updated` are already its own.

#include "state/session.hpp"

namespace perdure {

inline constexpr Milliseconds last_time = 253'402'300'799'999;  // The end of the year 9999.

// Whatever was under way no longer is.
void interrupt(Session& s);

// The calls of subagents that had stopped are taken up again, as after a crash. Those that lacked a
// login are proposed again.
void unpause(Session& s);

// Of a call from a bundle that nobody trusts. One would confirm what no person here has seen. A
// call that was half done cannot go on without them, and so is interrupted.
void forget_answers(Call& call);

void end_wait(Call& call, CallState next);

// A call that waits is proposed again. With a veto, it will not start.
void release(Call& call, Veto veto);

// Counts it for the session, and against its limits.
void spend(Session& s, const Usage& usage);
void add_to_totals(Session& s, const Usage& usage);  // For what a subagent has counted itself.

void on(Session& s, const Cancelled&);
void on(Session& s, const ApprovalAsked& e);
void on(Session& s, const Approved& e);
void on(Session& s, const Denied& e);
void on(Session& s, const CallStarted& e);
void on(Session& s, const CallWithdrawn& e);
void on(Session& s, const Reviewed& e);
void on(Session& s, const CheckBegan& e);
void on(Session& s, const CheckEnded& e);
void on(Session& s, const CallLost& e);
void on(Session& s, const CallPaused& e);
void on(Session& s, const Elicited& e);
void on(Session& s, const Answered& e);
void on(Session& s, const InvestigationBegan& e);
void on(Session& s, const CallCleared& e);
void on(Session& s, const CallFinished& e);
void on(Session& s, const Settled& e);

void on(Session& s, const ProgramOpened& e);
void on(Session& s, const ProgramCalled& e);
void on(Session& s, const ProgramAsked& e);
void on(Session& s, const ProgramReturned& e);

void on(Session& s, const TimeUp& e);
void on(Session& s, const Signalled& e);
void on(Session& s, const SignalTaken& e);

// That long after the present event; 0 for a length of 0.
[[nodiscard]] Milliseconds moment_after(const Session& s, Milliseconds length);

// Sets the end of the call's present wait; 0 for none.
void limit_wait(const Session& s, Call& call, Milliseconds length);

// Starts the timers again that the clock is now before. The session's `updated` is still the old
// one.
void follow_clock(Session& s, Milliseconds now);

// The subagent of a paused call is to go on.
void wake_subagent(Session& s, const std::string& call);

// Those that the subagent of this call has taken, and has surely stored.
void forget_taken_signals(Session& s, const std::string& call);

// For a fork, whose steps start new subagents.
void free_taken_signals(Session& s);

void on(Session& s, const StepBegan& e);
void on(Session& s, const StepCalled& e);
void on(Session& s, const ItemSkipped& e);
void on(Session& s, const ItemFailed& e);

// For a call that has left the open ones and those in doubt. Neither does anything unless it is a
// step's. After put_back(), its item or undo gets a new call.
void end_item(Session& s, const Call& call, const CallFinished& e);
void put_back(Session& s, const Call& call);

void retry_stuck_items(Session& s);

// Keeps StepProgress::values in step with the variables and the plan.
void bind_values(Session& s);

[[nodiscard]] bool has_anything_to_undo(const Session& s);
void cancel_and_undo(Session& s);

// A rollback can undo only what it knows of, so it lets a call that is safe to repeat finish.
[[nodiscard]] bool must_be_repeated(const Session& s, const Call& call);

void on(Session& s, const Folded& e);
void on(Session& s, const Unfolded&);
void on(Session& s, const Excluded& e);
void on(Session& s, const Withheld& e);
void on(Session& s, const Retrieved& e);
void on(Session& s, const SummaryBegan&);
void on(Session& s, const Summarized& e);
void on(Session& s, const Counted& e);
void on(Session& s, const WindowLearned& e);
void on(Session& s, const Overflowed& e);

void on(Session& s, const Remembered&);
void on(Session& s, const Concluded&);
void on(Session& s, const Consulted& e);

// What a user's message and a new agent mean for notes. The agent is not yet the session's.
void note_message(Session& s, const MessageAdded& message);
void note_scopes(Session& s, const AgentSet& e);

}  // namespace perdure
