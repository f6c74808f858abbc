#pragma once

// The events of a session's life, and of its work context.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "state/agent.hpp"
#include "state/files.hpp"
#include "state/plan.hpp"
#include "state/variables.hpp"

namespace perdure {

struct Began {
  static constexpr std::string_view type = "began";
  std::string nonce;      // Starts each call id, which makes those unique across sessions.
  std::string task_hash;  // Lets `run` tell whether it is being repeated.
  std::string key;        // As for Queued.
  bool operator==(const Began&) const = default;
};

struct WorkspaceSet {
  static constexpr std::string_view type = "workspace_set";
  std::string path;
  bool named = false;  // By the user, rather than being where the session began.
  bool operator==(const WorkspaceSet&) const = default;
};

// In a store that machines share, one path can be another directory on each of them.
struct WorkspaceSeen {
  static constexpr std::string_view type = "workspace_seen";
  std::uint64_t identity = 0;  // A checksum of the directory's inode and time of birth.
  bool operator==(const WorkspaceSeen&) const = default;
};

// A `once` call with a declared key that succeeded.
struct KeyedEffect {
  std::uint64_t key = 0;  // A checksum of the tool's name and the key's values.
  Seq ref = 0;
  Seq told_at = 0;  // The latest result that tells the model of it, if any does.
  bool operator==(const KeyedEffect&) const = default;
};

struct AgentSet {
  static constexpr std::string_view type = "agent_set";
  Agent agent;
  std::string role;        // The template, expanded once so that the prompt's prefix holds still.
  Variables role_values;   // What went into it. Later changes by a model or a tool do not.
  Variables scope_values;  // For its scopes and its subagents'. Only a user or its file gives one.
  // Earlier calls, under the keys that this agent newly declares.
  std::vector<KeyedEffect> rekeyed;
  bool operator==(const AgentSet&) const = default;
};

// An MCP server has told this owner its tools.
struct ToolsListed {
  static constexpr std::string_view type = "tools_listed";
  std::string server;
  bool changed = false;  // If not, `tools` is empty and the agent keeps those that it has.
  std::vector<Tool> tools;
  bool operator==(const ToolsListed&) const = default;
};

// The model could not be reached. The next fallback takes its place, and it becomes the last.
struct FellBack {
  static constexpr std::string_view type = "fell_back";
  std::string reason;
  bool operator==(const FellBack&) const = default;
};

// A process took the session over: whatever was running is not, and failures get another try.
struct Resumed {
  static constexpr std::string_view type = "resumed";
  std::string key;  // As for Queued.
  bool operator==(const Resumed&) const = default;
};

struct Imported {
  static constexpr std::string_view type = "imported";
  std::string nonce;  // For its later calls, which must not share ids with the source's.
  bool copy = false;  // The source can still run.
  bool operator==(const Imported&) const = default;
};

// The session is in a bundle that is to carry it on, and may not run here.
struct Moved {
  static constexpr std::string_view type = "moved";
  bool operator==(const Moved&) const = default;
};

// A person says that the bundle was lost.
struct Reclaimed {
  static constexpr std::string_view type = "reclaimed";
  std::string nonce;
  bool operator==(const Reclaimed&) const = default;
};

// What comes before this is another session's history too.
struct Forked {
  static constexpr std::string_view type = "forked";
  std::string parent;
  std::string nonce;
  bool trusted = true;
  bool operator==(const Forked&) const = default;
};

struct LeftOut {
  std::string path;
  std::string reason;
  bool operator==(const LeftOut&) const = default;
};

// How the workspace differs from when it was last recorded.
struct FilesRecorded {
  static constexpr std::string_view type = "files_recorded";
  std::vector<FileEntry> changed;
  std::vector<std::string> removed;
  // These three are of the whole workspace. Ignored files are not among those left out.
  std::vector<LeftOut> left_out;
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  bool operator==(const FilesRecorded&) const = default;
};

// A message exactly as an imported transcript had it, where our own events would spell it
// otherwise.
struct Quoted {
  static constexpr std::string_view type = "quoted";
  std::string json;       // Empty for none.
  bool replaces = false;  // The message of the event before; otherwise it is one more.
  bool operator==(const Quoted&) const = default;
};

struct Trusted {
  static constexpr std::string_view type = "trusted";
  bool calls = true;  // If not, the open calls need fresh approval.
  bool operator==(const Trusted&) const = default;
};

struct Cancelled {
  static constexpr std::string_view type = "cancelled";
  std::string key;  // As for Queued.
  bool operator==(const Cancelled&) const = default;
};

// A session that is stored as `running` and has no owner is shown as `interrupted`.
enum class Status { running, interrupted, waiting, done, failed, cancelled, moved };

enum class Limit { none, turns, repeats, tokens, cost, time, subagent };

struct Stopped {
  static constexpr std::string_view type = "stopped";
  Status status = Status::running;
  std::string reason;
  Limit limit = Limit::none;  // The one that resuming renews.
  bool decided = false;       // A person has since decided on a call, its own or a subagent's.
  bool operator==(const Stopped&) const = default;
};

struct StepsPlanned {
  static constexpr std::string_view type = "steps_planned";
  std::vector<Step> steps;
  std::vector<std::string> dropped;  // Open steps that the agent file no longer has.
  std::string last;  // The file's last step, which has the answer, so it moves to the end.
  bool operator==(const StepsPlanned&) const = default;
};

struct StepCompleted {
  static constexpr std::string_view type = "step_completed";
  std::string id;
  std::string result;
  bool operator==(const StepCompleted&) const = default;
};

struct VariablesSet {
  static constexpr std::string_view type = "variables_set";
  Variables variables;
  bool operator==(const VariablesSet&) const = default;
};

// A `rule` is a constraint that was found in a user's message.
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

}  // namespace perdure
