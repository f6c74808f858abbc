#pragma once

// What a session runs with: its agent, its expanded role and its workspace.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/agent.hpp"

namespace perdure {

enum class WorkspaceKind {
  common,  // Other sessions may work in it too.
  apart,   // The same, but this session is served: it leaves before it touches a file there.
  chosen,  // A person chose it for this session.
  made,    // Perdure made it for this session, and removes it with the session.
};

struct WorkspaceSet {
  static constexpr std::string_view type = "workspace_set";
  std::string path;
  bool named = false;  // Its files are recorded. If not, it is just where the session began.
  WorkspaceKind kind = WorkspaceKind::common;
  std::string source;  // What it is a copy of. That is made when a call first needs it.
  std::string user;    // Whose folder it is, if its path came from a template with {{user}}.
  bool operator==(const WorkspaceSet&) const = default;
};

// One path can be another directory on each machine, and after it was replaced.
struct WorkspaceSeen {
  static constexpr std::string_view type = "workspace_seen";
  std::uint64_t identity = 0;  // A checksum of the directory's inode and time of birth.
  bool operator==(const WorkspaceSeen&) const = default;
};

struct AgentSet {
  static constexpr std::string_view type = "agent_set";
  Agent agent;
  std::string role;        // The template, expanded once so that the prompt's prefix holds still.
  Variables role_values;   // What went into it. Later changes by a model or a tool do not.
  Variables scope_values;  // For its scopes and its subagents'. Only a user or its file gives one.
  bool operator==(const AgentSet&) const = default;
};

// An MCP server has told this owner its tools.
struct ToolsListed {
  static constexpr std::string_view type = "tools_listed";
  std::string server;
  bool changed = false;  // If not, `tools` is empty and the agent keeps those that it has.
  std::vector<Tool> tools;
  std::string instructions;  // The server's, for the model. Only if `changed`.
  bool operator==(const ToolsListed&) const = default;
};

// The requests from here on carry these tools, or all of the agent's again if it is empty.
struct ToolsOffered {
  static constexpr std::string_view type = "tools_offered";
  ToolOffer offer;
  bool operator==(const ToolsOffered&) const = default;
};

// The workspace's AGENTS.md differs from the one that the session last saw.
struct AgentsMdRead {
  static constexpr std::string_view type = "agents_md_read";
  std::string text;  // Empty if there is none now.
  bool operator==(const AgentsMdRead&) const = default;
};

// The model has asked for a skill's instructions, which then stay in view through folds.
struct SkillLoaded {
  static constexpr std::string_view type = "skill_loaded";
  std::string name;
  bool operator==(const SkillLoaded&) const = default;
};

// The model could not be reached. The next fallback takes its place, and it becomes the last.
struct FellBack {
  static constexpr std::string_view type = "fell_back";
  std::string reason;
  bool is_outage = false;  // The model that it leaves may be back later.
  bool operator==(const FellBack&) const = default;
};

struct ServerInstructions {
  std::string server;
  std::string text;
  bool operator==(const ServerInstructions&) const = default;
};

struct Configuration {
  Agent agent;
  std::string role;  // These three are as the latest AgentSet has them.
  Variables role_values;
  Variables scope_values;
  std::vector<std::string> listed;  // The servers that have told this owner their tools.
  std::vector<ServerInstructions> instructions;  // Sorted by server.
  WorkspaceSet workspace;
  bool placed_here = false;  // Its workspace was named on this machine, and not by a bundle.
  std::string agents_md;
  // The skills that the model has read and the deferred tools that it has called: the latest few of
  // each, latest last.
  std::vector<std::string> loaded_skills;
  std::vector<std::string> loaded_tools;
  bool operator==(const Configuration&) const = default;
};

}  // namespace perdure
