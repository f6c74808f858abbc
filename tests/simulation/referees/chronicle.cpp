#include "referees/chronicle.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>

#include "support/error.hpp"
#include "support/text.hpp"

namespace perdure::sim {
namespace {

constexpr auto kinds = std::to_array<std::string_view>({
    "step",
    "commit",
    // Faults.
    "crash before a commit",
    "crash after a commit",
    "crash before an effect",
    "crash after an effect",
    "crash between steps",
    "commit failed",
    "commit failed, yet was stored",
    "crash with a request or call ahead of its commit",
    "group commit",
    "group commit failed",
    "reply before its request's commit",
    "request or call two commits ahead",
    "call without an effect before its commit",
    "model unreachable",
    "model overloaded",
    "model refused the request",
    "model overflowed",
    "model's stream cut",
    "tool failed",
    "tool failed after acting",
    "tool never began",
    "tool postponed",
    "tool asked a question",
    "tool lacked a login",
    "tool timed out before acting",
    "tool timed out after acting",
    "check could not tell",
    "wind-down",
    // Owners, forks and moves.
    "rival owner refused",
    "owner frozen",
    "stale owner refused",
    "fork",
    "fork of a running session",
    "export",
    "export interrupted",
    "import",
    "import interrupted",
    "import of open calls",
    "import of files",
    "import of notes",
    "import into a former home",
    "barred source refused",
    "barred source deleted",
    "session deleted",
    // The ledger, and subagents.
    "earlier result given",
    "failed call found to have acted",
    "call gave way to another session",
    "held for a doubt",
    "held as a repeat",
    "held for its key",
    "held for another branch",
    "held for a failure that no check rules out",
    "repeat approved",
    "subagent begun",
    "subagent left a doubt",
    "subagent cancelled",
    "call_paused",
    "import of a subagent",
    // Workflows.
    "effects side by side",
    "item_skipped",
    "retry",
    "undo",
    "rollback ended",
    "woken",
    "signalled",
    "signal reached a wait",
    "signal reached a subagent",
    "wait for an event expired",
    "approval expired",
    "deadline ended an attempt",
    // Servers, workers and their clients.
    "session claimed",
    "server or worker killed",
    "client hung up",
    "response lost",
    "retry of a request that was carried out",
    "chat request",
    "chat retry without a session",
    "chat client started over",
    "call handed to a client",
    // Checks that do not run at every step.
    "folded message recalled",
    "request explained",
    "schedule on LMDB",
    "snapshot",
    // Events.
    "model_replied",
    "call_finished",
    "call_lost",
    "call_cleared",
    "outcome unknown",
    "approved",
    "denied",
    "settled",
    "cancelled",
    "queued",
    "withdrawn",
    "step_completed",
    "folded",
    "unfolded",
    "summarized",
    "retrieved",
    "excluded",
    "unpinned",
    "counted",
    "reclaimed",
});
static_assert(kinds.size() <= Chronicle().counts.size());

}  // namespace

std::span<const std::string_view> counted_kinds() { return kinds; }

void count_if_listed(std::string_view kind) {
  if (const auto* found = std::ranges::find(kinds, kind); found != kinds.end()) {
    ++chronicle.counts.at(found - kinds.begin());
  }
}

void count_one(std::string_view kind) {
  PERDURE_CHECK(std::ranges::find(kinds, kind) != kinds.end());
  count_if_listed(kind);
}

void happened(std::string_view kind, std::string_view detail) {
  count_one(kind);
  trace(kind, detail);
}

void trace(std::string_view what, std::string_view detail) {
  if (chronicle.traces) {
    fmt::print("{}{}{}\n", what, detail.empty() ? "" : ": ", printable(brief(detail, 200)));
    std::fflush(stdout);  // The next step may abort.
  }
}

void broken(std::string_view rule, std::string_view detail) {
  fmt::print("This does not hold: {}{}{}\n", rule, detail.empty() ? "" : ": ",
             printable(head(detail, 1000)));
  std::fflush(stdout);
  std::abort();
}

}  // namespace perdure::sim
