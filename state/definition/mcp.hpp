#pragma once

// An MCP server as a session stores it. Its variables and headers are here by name alone.

#include <optional>
#include <string>
#include <vector>

#include "state/definition/tool.hpp"

namespace perdure {

// What the agent file says of one of a server's tools.
struct McpRule {
  std::string tool;  // Its name on the server.
  std::string description;
  std::optional<Effect> effect;
  std::optional<bool> approval;
  Milliseconds timeout = 0;
  Command check;
  std::vector<std::string> key;
  std::optional<Condition> approval_if;  // It goes with `approval`.
  Milliseconds approval_deadline = 0;
  bool operator==(const McpRule&) const = default;
};

struct McpServer {
  std::string name;
  Command command;  // For stdio.
  std::string cwd;
  std::string url;  // For Streamable HTTP.
  // In a value, ${NAME} stands for a secret. The definition holds no other value.
  std::vector<Header> env;
  std::vector<Header> headers;
  std::vector<std::string> secrets;  // The names that those use.
  std::string source;                // The absolute path of the file that has their values.
  std::vector<std::string> only;     // The tools to offer; all if empty.
  std::vector<std::string> except;
  // Another client's switches, from its file. They are patterns for fnmatch, and need match no
  // tool.
  std::vector<std::string> switched_on;  // All if empty.
  std::vector<std::string> switched_off;
  bool trust_annotations = false;
  bool without_instructions = false;
  McpRule defaults;
  std::vector<McpRule> rules;
  bool operator==(const McpServer&) const = default;
};

}  // namespace perdure
