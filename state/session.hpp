#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/events.hpp"
#include "state/window.hpp"

namespace perdure {

enum class Stage {
  proposed,  // It may start, once its turn has come and nothing gates it.
  waiting,   // For a person's approval.
  started,
  interrupted,
  investigating,
  paused,   // Its subagent waits for a person.
  stalled,  // Its subagent has failed.
};

// Why a call will not start.
enum class Veto {
  none,
  cut_off,    // The reply ended inside its arguments.
  denied,     // By a person, who may have given a reason.
  cancelled,  // With the session.
};

// A call that has no result yet.
struct Call {
  std::string id;
  std::string tool;
  std::string arguments;
  std::string step;  // The step that it carries out; empty for the model's calls.
  Stage stage = Stage::proposed;
  Veto veto = Veto::none;
  std::string reason;     // For waiting, or for the denial.
  bool gated = false;     // It needs approval whatever the agent's definition says by now.
  bool copied = false;    // The session that this one is a copy of may run it too.
  bool at_limit = false;  // Its subagent is paused at one.
  Seq approved_at = 0;

  Effect effect = Effect::none;  // The most harmful that its tool had when an attempt started.
  Milliseconds started_at = 0;
  Milliseconds timeout = 0;  // The longest that an attempt had.
  int losses = 0;
  std::string lost_output;
  bool may_have_happened = false;
  std::optional<std::string> settled_result;  // A person says that it happened.
  bool operator==(const Call&) const = default;
};

// A finished call that may or may not have acted.
struct Unknown {
  std::string call;
  std::string tool;
  std::string arguments;
  std::string step;
  Seq since = 0;
  std::string cause;
  bool operator==(const Unknown&) const = default;
};

// A finished `once` call, remembered through folds so that the model does not make it again.
struct CompletedEffect {
  std::string call;
  std::string summary;  // The tool and the start of its arguments.
  Outcome outcome = Outcome::succeeded;
  Seq ref = 0;
  Seq reply = 0;  // That made it, unless a step did.
  bool operator==(const CompletedEffect&) const = default;
};

// A person's word on an unknown outcome, which the model has yet to be told.
struct Settlement {
  Unknown subject;
  Settled verdict;
  bool operator==(const Settlement&) const = default;
};

// Where the conversation stands.
enum class Phase {
  unanswered,  // The model has not seen the latest input.
  asking,
  calling,  // The last reply made calls.
  answered,
  empty,
  cut_off,
  refused,
};

// What the limits and the bounded retries count.
struct Counters {
  int turns = 0;             // Since the limit was last renewed.
  int repeats = 0;           // Turns in a row with the same calls and results.
  int reminders = 0;         // Answers given with steps open, since a step was last completed.
  int unusable_replies = 0;  // Replies in a row that were empty or cut off.
  std::int64_t calls = 0;
  int answers = 0;  // Given with no step open. All but the last broke the schema.
  int outages = 0;  // Fallbacks since the last reply.
  // These three are since their limits were last renewed.
  std::size_t tokens = 0;
  Money cost = 0;
  Milliseconds time = 0;
  // Sums of checksums over a turn's calls and results, so the order of finishing does not matter.
  std::uint64_t this_turn = 0;
  std::uint64_t last_turn = 0;
  bool operator==(const Counters&) const = default;
};

struct Weighing {
  Weight weight = unit_weight;
  bool current = false;  // It is of the part's present text.
  bool operator==(const Weighing&) const = default;
};

// All that is known about sizes in tokens, besides the weights that replies carry.
struct TokenAccounting {
  Calibration calibration;
  Weighing role;
  Weighing notes;
  Weighing fresh;
  bool probed = false;  // This owner has asked the server for its window.
  std::size_t server_window = 0;
  std::size_t stated_window = 0;  // In an overflow error.
  std::size_t ceiling = 0;
  int overflows = 0;  // Since the last reply.
  bool operator==(const TokenAccounting&) const = default;
};

// The files themselves are listed in the log alone, as there can be very many.
struct FileTotals {
  Seq recorded_at = 0;
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  std::vector<LeftOut> left_out;
  // The identity of the one that they are in; 0 if it has not been seen.
  std::uint64_t directory = 0;
  bool operator==(const FileTotals&) const = default;
};

// Where a session stands with its long-term notes.
struct MemoryState {
  bool consulted = false;    // Since the last user message.
  std::vector<Seq> unnoted;  // The latest messages that are to become notes once they are answered.
  Seq after = 0;             // The notes up to here are a parent's, or are private to the session.
  bool operator==(const MemoryState&) const = default;
};

inline constexpr int turns_per_snapshot = 10;
inline constexpr std::size_t remembered_keys = 200;

// All working state. A snapshot is this struct, without the window's texts.
struct Session {
  Seq seq = 0;
  int turn = 0;  // The number of replies so far.
  Milliseconds updated = 0;
  Seq snapshot_point = 0;  // The end of the latest tenth turn.
  Began origin;
  WorkspaceSet workspace;
  FileTotals files;
  bool placed_here = false;  // Its workspace was named on this machine, and not by a bundle.
  bool moved = false;        // `standing` is kept for where it goes.
  std::string parent;        // If it is a fork.
  Agent agent;
  std::string role;
  Variables role_values;
  Variables scope_values;
  std::vector<std::string> listed;  // The servers that have told this owner their tools.
  bool trusted = true;
  bool distrusts_bundle = false;  // It runs by a local agent file, and so must its children.
  Seq imported_at = 0;
  Stopped standing;  // Its status is `running` while it has not stopped.

  Plan plan;
  Variables variables;
  std::vector<Pinned> pins;

  Window window;
  std::vector<MessageAdded> queue;
  std::vector<std::string> request_keys;  // The latest few.
  Seq exchanged_at = 0;
  Phase phase = Phase::unanswered;
  bool in_turn = false;  // From a reply until its calls have finished.
  std::string answer;
  std::string task;  // The start of the first message, for telling sessions apart.
  Seq first_user_message = 0;
  Seq last_user_message = 0;
  Seq last_reply = 0;
  std::size_t calls_in_reply = 0;
  std::optional<Span> prunable;  // What a completed step lets go, until it is folded.
  bool worked_ahead = false;     // The model acted and then answered, with steps still open.
  Override override;             // That of the last user message.
  Synopsis synopsis;
  bool summarizing = false;
  bool retrieved = false;  // Since the last user message or gathering.
  TokenAccounting gauge;
  Account account;  // Of the last request.

  MemoryState noting;

  std::vector<Call> calls;
  std::vector<Unknown> unknowns;
  std::vector<Settlement> settlements;
  std::vector<CompletedEffect> deeds;  // The latest few.
  std::size_t older_deeds = 0;
  std::vector<KeyedEffect> keyed_effects;  // The latest few hundred.

  Counters counters;
  Usage usage;
  bool operator==(const Session&) const = default;
};

[[nodiscard]] Status status_of(const Session& session);

// Whether it can run only inside a program that has its tools, or while one attends it.
[[nodiscard]] bool has_functions(const Agent& agent);

// Whether a worker may take it, and whether it then has work to do. A fork waits to be started.
[[nodiscard]] bool runs_unattended(const Session& session);
[[nodiscard]] bool is_runnable(const Session& session);

// Whether a person's decision can let it go on, which at a limit only resuming does.
[[nodiscard]] bool awaits_decision(const Stopped& standing);

[[nodiscard]] const Call* find_call(const Session& session, std::string_view id);
[[nodiscard]] const Unknown* find_unknown(const Session& session, std::string_view id);

// Whether the step has a call that has run or may yet.
[[nodiscard]] bool has_live_call(const Session& session, std::string_view step);

[[nodiscard]] bool is_pinned(const Session& session, std::string_view text);

// As the prompt shows them. Empty if there are none.
[[nodiscard]] std::string describe_pins(const std::vector<Pinned>& pins);

// Whether the call waits for an answer, and not for approval.
[[nodiscard]] bool is_question(const Session& session, const Call& call);

// The agent's, or those of the preset and mode that the last user message asked for.
[[nodiscard]] ContextSettings context_settings(const Session& session);

// The scope of the notes that it writes, or empty.
[[nodiscard]] std::string written_scope(const Session& session);

// Whether `call` could do again what `earlier` may have done: the same tool and the same key. If
// that tool is gone, any other with an effect may be it under a new name.
[[nodiscard]] bool may_repeat(const Session& session, const Call& call, const Unknown& earlier);
[[nodiscard]] std::string repeat_warning(const Unknown& earlier);

// Nothing unless the call is to a `once` tool for which the agent file declares a key.
[[nodiscard]] std::optional<std::uint64_t> declared_key(const Agent& agent, const Call& call);

// The effect that it had when it started binds too, whatever the agent file has come to say.
[[nodiscard]] Effect effect_of(const Session& session, const Call& call);

// An attempt may be at work for as long as it was given, whatever the tool says by now.
[[nodiscard]] Tool as_attempted(Tool tool, const Call& call);

// Whether no result in the prompt tells of it.
[[nodiscard]] bool is_untold(const Session& session, const KeyedEffect& made);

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
