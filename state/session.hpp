#pragma once

// All of a session's working state, as a value. It changes only through apply(), and nothing here
// reads a clock, a disk or the network.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/context.hpp"
#include "state/events.hpp"

namespace perdure {

inline constexpr int turns_per_snapshot = 10;

// A snapshot is this struct, without the window's texts.
struct Session {
  Seq seq = 0;
  int turn = 0;  // The number of replies so far, or without a model of finished steps.
  Milliseconds updated = 0;
  Seq snapshot_point = 0;  // The end of the latest tenth turn.

  Lifecycle lifecycle;
  Provenance provenance;
  Configuration config;
  Work work;
  Conversation conversation;
  Calls calls;
  Signals signals;
  Context context;
  Spending usage;
  bool operator==(const Session&) const = default;
};

[[nodiscard]] inline bool is_trusted(const Session& session) {
  return session.provenance.trust == Trust::full || session.provenance.trust == Trust::local_agent;
}

// Whether someone here answers for what the session has decided and noted, if not for its agent.
[[nodiscard]] inline bool is_vouched_for(const Session& session) {
  return session.provenance.trust != Trust::unreviewed;
}

[[nodiscard]] Status status_of(const Session& session);

// Whether it can run only inside a program that has its tools, or while one attends it.
[[nodiscard]] bool has_functions(const Agent& agent);

// Whether a worker may take it, and whether it then has work to do. A fork waits to be started.
[[nodiscard]] bool runs_unattended(const Session& session);
[[nodiscard]] bool is_runnable(const Session& session);

// The name under which workers claim it. One with functions has a name apart from its agent's, so
// that only those claim it who have a program to run them.
[[nodiscard]] std::string queue_name(const Session& session);
[[nodiscard]] std::string with_functions(const std::string& agent);

[[nodiscard]] const Call* find_call(const Session& session, std::string_view id);
[[nodiscard]] const Call* find_in_doubt(const Session& session, std::string_view id);

// Whether the step has a call that has run or may yet.
[[nodiscard]] bool has_live_call(const Session& session, std::string_view step);

[[nodiscard]] bool is_pinned(const Session& session, std::string_view text);

// The agent's, or those of the preset and mode that the last user message asked for.
[[nodiscard]] ContextSettings context_settings(const Session& session);

// The scope of the notes that it writes, or empty.
[[nodiscard]] std::string written_scope(const Session& session);

// The effect that it had when it started binds too, whatever the agent file has come to say.
[[nodiscard]] Effect effect_of(const Session& session, const Call& call);

// An attempt may be at work for as long as it was given, whatever the tool says by now.
[[nodiscard]] Tool as_attempted(Tool tool, const Call& call);

// The id of the session's `offset`-th next call, from 0.
[[nodiscard]] std::string next_call_id(const Session& session, std::size_t offset = 0);

// Why `event` cannot happen to this session.
[[nodiscard]] Refusal validate_event(const Session& session, const Event& event);

// The only way that a session changes, live or in recovery. An entry that is out of sequence or
// meets an objection throws a `damaged` Error, since logs also come from disks and bundles.
void apply(Session& session, const Entry& entry);

// For reading through a log, whose messages would otherwise all be in memory by its end.
void apply_without_messages(Session& session, const Entry& entry);

// Makes `event` the session's next entry, and applies it.
Entry advance(Session& session, Event event, Milliseconds now);

}  // namespace perdure
