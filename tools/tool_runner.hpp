#pragma once

// What it takes to run a call, whatever the kind of tool: where it runs, what it is given, and how
// it ends. These are values, which any thread may use.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/calls.hpp"
#include "state/definition/agent.hpp"
#include "state/definition/mcp.hpp"
#include "state/definition/tool.hpp"
#include "support/error.hpp"
#include "support/image.hpp"
#include "support/os/event_loop.hpp"
#include "support/secrets.hpp"

namespace perdure {

struct Invocation {
  std::string session;
  std::string call;             // The same for every attempt.
  std::string arguments;        // A JSON object that fits the tool's schema.
  Milliseconds started_at = 0;  // Of the latest attempt, by the wall clock.
  int losses = 0;               // Attempts that ended as `lost`.
  // These three are for a store that machines share, where an owner that is frozen can lose its
  // session without knowing. An attempt begins only if `may_begin`, and is over by `deadline`,
  // whatever becomes of this process. So one before a takeover is over a timeout after
  // `contested_at`.
  std::function<bool()> may_begin;
  Milliseconds deadline = 0;
  Milliseconds contested_at = 0;
  std::vector<Elicitation> elicitations;  // What its server has asked so far, with the answers.
  std::string user;                       // The session's; empty if it has none.
};

struct ToolResult {
  enum class Ending {
    succeeded,
    failed,     // The tool itself said so.
    unsent,     // It never began: no such program, connection refused.
    postponed,  // It never began, for want of descriptors or processes. Try it again later.
    lost,       // It may have acted: a timeout, a signal, a broken connection, a 5xx.
    // Only an MCP tool ends in one of these.
    needs_login,  // It never began, as its server wants a login.
    asked,        // It goes on once a person has answered `question`.
    // Only a subagent ends in one of these.
    in_doubt,  // It has answered, but the outcome of a call of its own is unknown.
    paused,    // It sleeps or waits, and `output` says why.
    at_limit,  // It waits for a limit to be renewed.
    stalled,   // It has failed, and can be resumed.
  };
  Ending ending = Ending::succeeded;
  // On success, exactly the bytes that the tool gave. Otherwise what it gave and what went wrong.
  std::string output;
  std::vector<Image> images;
  Usage usage;
  Elicitation question;
  SubagentWaits waits;
  // From a tool that knows them all: the files that it may have written, relative to the workspace.
  std::optional<std::vector<std::string>> written;
};

[[nodiscard]] inline ToolResult::Ending unbegun(bool for_shortage) {
  return for_shortage ? ToolResult::Ending::postponed : ToolResult::Ending::unsent;
}

// What became of a call that was started and did not finish.
struct Finding {
  enum class Verdict {
    happened,
    not_happened,
    cannot_tell,
    resumable,  // It may have done a part, and running it again does only the rest.
  };
  Verdict verdict = Verdict::cannot_tell;
  std::string output;                // The result if it happened; why, if a check could not tell.
  std::optional<ToolResult> result;  // In place of those two, from a subagent that is over.
};

// A server's tools as the agent is to have them, sorted by name.
struct Listing {
  std::vector<Tool> tools;
  std::string failure;  // If there is no list: why, for a person.
  bool needs_login = false;
  std::string instructions;
};

// The seam between the loop and the world that tools act on. Secrets are already redacted from
// outputs. Dropping a handle ends the call's processes. All of it is for the loop's thread.
// Failures are outcomes, and `done` is always called, in a later round, unless the handle is
// dropped.
class ToolRunner {
 public:
  virtual ~ToolRunner() = default;

  [[nodiscard]] virtual Handle run(const Tool& tool, const Invocation& invocation,
                                   std::function<void(ToolResult)> done) = 0;

  // Waits until nothing of the last attempt can still act, and asks the tool's check, if any.
  [[nodiscard]] virtual Handle investigate(const Tool& tool, const Invocation& invocation,
                                           std::function<void(Finding)> done) = 0;

  // Asks the session's program whether it objects to a call, or to an answer, which comes as the
  // arguments of a tool without a name. An empty objection is none. A runner that has no program to
  // ask returns no handle, and does not call back.
  [[nodiscard]] virtual Handle review(const Tool&, const Invocation&,
                                      const std::function<void(std::string objection)>&) {
    return {};
  }

  [[nodiscard]] virtual Handle list(const McpServer& server, std::function<void(Listing)> done) = 0;
};

// Where a session's tools run. All paths are absolute.
struct ToolSite {
  std::string workspace;
  std::string source;     // What file tools read until the workspace has been made as a copy of it.
  std::string scripts;    // The directory that a Command's script is relative to.
  std::string lock_file;  // For the locks that show a call's processes to be alive.
  std::string store;      // File tools neither read nor write below this directory.
  std::vector<std::string> read_only;  // The agent's own files, which file tools do not write.
  Secrets secrets;
  std::vector<McpServer> servers;
  std::vector<Header> skills;  // For each, its folder_variable() and its folder under `scripts`.
  bool operator==(const ToolSite&) const = default;
};

// Appends a remark of ours to a tool's output, in brackets and on a line of its own.
inline void add_remark(std::string& output, std::string_view remark) {
  if (!output.empty() && !output.ends_with('\n')) {
    output += '\n';
  }
  output.append("[").append(remark).append("]\n");
}

// Refuses a `key` that names no parameter of the tool: a misspelt one would make all calls look
// alike.
[[nodiscard]] Refusal check_key(const Tool& tool);

}  // namespace perdure
