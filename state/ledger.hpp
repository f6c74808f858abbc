#pragma once

// The effect ledger: whether a call may run, given what the session's family has done before.
// rule_on() is the only place that answers this, for calls of every origin. docs/concepts.md has
// its table. checkpoints/ledger_index.hpp finds the entries.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "state/session.hpp"

namespace perdure {

// Checksums of one argument, which is all that the ledger keeps of it.
struct ArgumentSum {
  std::uint64_t name = 0;
  std::uint64_t value = 0;
  auto operator<=>(const ArgumentSum&) const = default;
};

// In order. Equal for arguments that differ only in order, spacing and nulls.
using Fingerprint = std::vector<ArgumentSum>;

// An argument that is left out counts as its default in the schema of `tool`, which may be null.
[[nodiscard]] Fingerprint fingerprint_of(const Tool* tool, const std::string& arguments);

// A checksum of what the tool runs, as two agents can give one name to different things. It is 0
// for the tool of an imported transcript, which does not say.
[[nodiscard]] std::uint64_t implementation_of(const Agent& agent, const Tool* tool);

// What makes two calls of the tool the same: the values of its key, or else all arguments.
[[nodiscard]] Fingerprint identity_of(const Tool& tool, const Fingerprint& arguments);

enum class EntryState {
  running,
  in_doubt,
  succeeded,
  reused,  // It did not run, and was given the result of an earlier call.
  failed,
};

// An earlier call of the same tool, or of one that may be the same.
struct LedgerEntry {
  std::string session;
  std::string call;
  EntryState state = EntryState::succeeded;
  Fingerprint arguments;
  Seq ref = 0;  // The event with its result, in that session's log.
  std::uint64_t implementation = 0;
  bool is_own = false;           // That log is the asking session's own.
  bool other_branch = false;     // The asking session's past does not hold it.
  bool has_other_files = false;  // On another branch, it worked in another directory.
  bool is_renamed = false;       // Its tool has left the agent, and the asking one has come since.
  bool is_cut_short = false;     // It was made by a subagent whose own call came into doubt.
  bool may_be_undone = false;    // It was made by a subagent that has since undone its steps.
};

// What a log has about an entry.
struct EarlierCall {
  std::string session;
  std::string id;
  std::string arguments;  // Only for one that failed.
  std::string output;
};

// How decide() reads the ledger of one session. Neither function changes anything.
struct Ledger {
  // At least the entries that bear on the call, but for those that the Session itself holds.
  std::function<std::vector<LedgerEntry>(const Call&)> entries_for = [](const Call&) {
    return std::vector<LedgerEntry>();
  };
  // Nothing if that log is not in this store.
  std::function<std::optional<EarlierCall>(const LedgerEntry&)> look_up = [](const LedgerEntry&) {
    return std::optional<EarlierCall>();
  };
};

struct Ruling {
  enum class Kind {
    run,
    wait,       // A like call is running in another session.
    hold,       // For a person, because of `precedents`.
    reuse,      // It gets the output of `earlier`.
    check,      // The tool's check has to be asked about `earlier` first.
    confirmed,  // The model made it before it knew that a call in doubt did happen.
  };
  Kind kind = Kind::run;
  Hold hold = Hold::approval;
  std::vector<std::string> precedents;
  EarlierCall earlier;
};

// Two items of one step, two of its undos, or two calls of a program. They are meant as different
// calls, and so may run side by side, effects and all, unless one may repeat the other.
[[nodiscard]] bool are_siblings(const Call& call, const Call& other);

// Whether `call` would have to wait while the outcome of `earlier`, of its own session, is unknown.
[[nodiscard]] bool may_repeat(const Session& session, const Call& call, const Tool& tool,
                              const Call& earlier);

// `tool` is the call's, as the agent has it now.
[[nodiscard]] Ruling rule_on(const Session& session, const Call& call, const Tool& tool,
                             const Ledger& ledger);

// Running the tests again is no repeat, so the ledger keeps no results of built-in tools, and a
// doubt about one does not keep a session from being done.
[[nodiscard]] inline bool is_built_in(const Tool* tool) {
  return tool != nullptr && tool->kind == ToolKind::workspace;
}

}  // namespace perdure
