#pragma once

// A tool as a session stores it.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/condition.hpp"
#include "support/header.hpp"
#include "support/time.hpp"

namespace perdure {

inline constexpr Milliseconds default_tool_timeout = 120'000;

// What running a call twice would do, from harmless to harmful.
enum class Effect { none, idempotent, once };

enum class ToolKind {
  command,
  http,
  workspace,  // read_file and the others under `builtin`, shell included.
  runtime,    // The plan tools, recall, and the two that wait.
  mcp,        // One that a server has listed.
  agent,      // A subagent.
  question,   // It is answered from outside, however much later: ask_user, or a client's own tool.
  function,   // The program that holds or attends the session runs it.
};

struct Command {
  std::vector<std::string> words;
  // The index of the word that is the path of one of the agent's files.
  std::optional<std::size_t> script;
  bool operator==(const Command&) const = default;
};

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  // A JSON Schema.
  ToolKind kind = ToolKind::command;
  Command command;
  std::string url;
  std::vector<Header> headers;  // In a value, ${NAME} stands for a variable under `env`.
  Effect effect = Effect::once;
  Command check;
  std::vector<std::string> key;
  bool approval = false;
  Milliseconds timeout = 0;
  std::vector<std::string> env;
  std::string server;  // For MCP: the server, and the tool's name there.
  std::string remote_name;
  std::string output_schema;  // For MCP, if the server declares one.
  bool sandbox = false;       // For shell.
  std::vector<std::string>
      readable;                // What the sandbox shows besides the system and the workspace.
  bool from_caller = false;    // And not from the agent file.
  bool checks_itself = false;  // For a function: its program has a check for it.
  bool reviewed = false;       // For a function: its program says which calls need approval.
  // These two narrow `approval`: to the calls whose arguments meet the condition, and for shell to
  // the commands that match no pattern.
  std::optional<Condition> approval_if;
  std::vector<std::string> allow;
  // For how long a call waits for an approval or an answer; 0 for no limit.
  Milliseconds approval_deadline = 0;
  bool operator==(const Tool&) const = default;
};

// Whether this machine's processes or connections carry a call out.
[[nodiscard]] inline bool is_local(const Tool& tool) {
  return tool.kind == ToolKind::command || tool.kind == ToolKind::http ||
         tool.kind == ToolKind::workspace || tool.kind == ToolKind::mcp;
}

[[nodiscard]] inline bool has_check(const Tool& tool) {
  return tool.checks_itself || !tool.check.words.empty();
}

// What every provider takes as the name of a tool.
[[nodiscard]] bool is_plain_name(std::string_view name);

}  // namespace perdure
