#pragma once

// The work context: a session's plan, variables, pins and files.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/plan.hpp"
#include "state/definition/variables.hpp"
#include "state/files.hpp"
#include "state/program.hpp"

namespace perdure {

struct LeftOut {
  std::string path;
  std::string reason;
  bool operator==(const LeftOut&) const = default;
};

// How the workspace differs from when it was last recorded.
struct FilesRecorded {
  static constexpr std::string_view type = "files_recorded";
  std::vector<FileEntry> changed;
  std::vector<std::string> removed;  // No longer recorded, for whatever reason.
  // These five are of the whole workspace.
  std::vector<LeftOut> left_out;  // The first of them. A folder stands for all that is in it.
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  std::size_t left_out_total = 0;
  std::uint64_t directory = 0;  // As in FileTotals.
  // Those of `removed` that were seen to be gone. No other file is ever deleted anywhere.
  std::vector<std::string> deleted;
  // The parts of its Git repositories that have changed, each as a file below the .git that it
  // describes. One without content is gone. They are never written to disk as they are.
  std::vector<FileEntry> repositories;
  bool operator==(const FilesRecorded&) const = default;
};

struct StepsPlanned {
  static constexpr std::string_view type = "steps_planned";
  std::vector<Step> steps;
  std::vector<std::string> dropped;  // Open steps that the agent file no longer has.
  std::string last;  // The file's last step, which has the answer, so it moves to the end.
  bool operator==(const StepsPlanned&) const = default;
};

// A step with `for_each` has its list, or the `when` of a step for the model holds.
struct StepBegan {
  static constexpr std::string_view type = "step_began";
  std::string step;
  std::vector<std::string> items;  // As JSON.
  bool operator==(const StepBegan&) const = default;
};

// An item makes no call, as its `when` does not hold.
struct ItemSkipped {
  static constexpr std::string_view type = "item_skipped";
  std::string step;
  std::size_t item = 0;
  bool operator==(const ItemSkipped&) const = default;
};

// An item fails before it has a call, as when a placeholder cannot be filled.
struct ItemFailed {
  static constexpr std::string_view type = "item_failed";
  std::string step;
  std::size_t item = 0;
  std::string reason;
  bool operator==(const ItemFailed&) const = default;
};

struct StepCompleted {
  static constexpr std::string_view type = "step_completed";
  std::string id;
  std::string result;
  bool operator==(const StepCompleted&) const = default;
};

enum class Setter {
  unrecorded,  // Format 1 did not say, so apply() tells by what the session was doing.
  caller,      // With the defaults of the agent file.
  run,         // A model, a step or a summary. What the caller gave stays as it is.
};

struct VariablesSet {
  static constexpr std::string_view type = "variables_set";
  Variables variables;
  Setter by = Setter::unrecorded;
  bool operator==(const VariablesSet&) const = default;
};

// Only format 1 has pins by `rule`, which were taken from a user's message.
enum class Pinner { user, model, rule };

struct Pinned {
  static constexpr std::string_view type = "pinned";
  std::string text;
  Pinner by = Pinner::user;
  bool operator==(const Pinned&) const = default;
};

inline constexpr std::size_t max_pinned_bytes = 16'000;

struct Unpinned {
  static constexpr std::string_view type = "unpinned";
  std::string text;
  std::string key;  // As for Queued.
  bool operator==(const Unpinned&) const = default;
};

// The files themselves are listed in the log alone, as there can be very many.
struct FileTotals {
  Seq recorded_at = 0;
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  std::vector<LeftOut> left_out;
  // Identifies the workspace directory, to notice that it was replaced; 0 until it has been seen.
  std::uint64_t directory = 0;
  std::size_t left_out_total = 0;
  bool operator==(const FileTotals&) const = default;
};

// The call that would undo an item. Its arguments are filled when the item succeeds, so what
// becomes of the variables and the agent file afterwards does not change them.
struct Undo {
  std::string step;
  std::size_t item = 0;
  std::string tool;
  std::string arguments;
  int attempt = 1;
  std::optional<std::string> failure;  // It has failed for good or could not be filled, so waits.
  bool gated = false;  // It could not be filled, or came in a bundle: only approval lets it run.
  bool operator==(const Undo&) const = default;
};

// Why a session undoes what its steps have done. It never goes forward again after that.
enum class Rollback { none, failure, cancellation };

struct Undoing {
  Pages<Undo> stack;  // The latest is last. One whose call is open or in doubt is not here.
  Rollback cause = Rollback::none;
  bool operator==(const Undoing&) const = default;
};

struct Work {
  Plan plan;
  Variables variables;
  std::vector<Pinned> pins;  // No two have the same text.
  FileTotals files;
  std::optional<Span> prunable;  // What a completed step lets go, until it is folded.
  bool worked_ahead = false;     // The model acted and then answered, with steps still open.
  // Without a model, a finished step or a page of items is a turn. These have yet to be ended.
  int turns_due = 0;
  std::string user;  // The variable `user` as the caller last gave it; empty for none.
  ProgramState program;
  Undoing undoing;
  bool operator==(const Work&) const = default;
};

[[nodiscard]] inline bool is_rolled_back(const Work& work) {
  return work.undoing.cause != Rollback::none;
}

// Whether only the caller can change the variable of that name.
[[nodiscard]] bool is_given(const Work& work, std::string_view name);

}  // namespace perdure
