#pragma once

// An agent's definition with every default filled in. A session stores this, not the TOML, so that
// neither a changed file nor a new default in a later release changes what it does.
// JSON that users write (schemas, arguments, values) is held as text, here and in all of state/.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/mcp.hpp"
#include "state/definition/memory.hpp"
#include "state/definition/model_settings.hpp"
#include "state/definition/plan.hpp"
#include "state/definition/skill.hpp"
#include "state/definition/tool.hpp"
#include "state/definition/tool_search.hpp"
#include "support/time.hpp"

namespace perdure {

struct Role {
  std::string version;
  std::string text;  // A template.
  bool operator==(const Role&) const = default;
};

enum class Summarizer { model, extract };

// Sizes are in tokens.
struct ContextSettings {
  std::string preset;  // Its name, for one of an agent's presets.
  std::string mode;
  std::size_t max_input_tokens = 0;  // 0 for as many as the window allows.
  std::size_t recent_turns = 0;      // 0 for the mode's own number.
  std::size_t extract_turns = 0;
  std::size_t full_turns = 0;
  std::size_t full_tokens = 0;
  std::size_t ledger_tokens = 0;
  std::size_t retrieve = 0;
  Summarizer summarizer = Summarizer::extract;
  std::size_t summary_tokens = 0;
  int summary_every = 0;  // Turns; 0 for no fixed cadence.
  int summary_score = 0;  // The least that a model must give a summary, of 100; 0 does not ask.
  bool operator==(const ContextSettings&) const = default;
};

struct Limits {
  int turns = 0;
  int repeats = 0;
  std::size_t output = 0;  // Bytes of one result that the model is shown.
  // These three are 0 for no limit.
  std::size_t tokens = 0;
  Money cost = 0;
  Milliseconds time = 0;
  Milliseconds outage = 3'600'000;  // For how long it waits for models that are out.
  // The longest that a model may sleep or wait for an event, and how often after a user's message.
  Milliseconds wait = 604'800'000;
  int waits = 100;
  // How many of the agent's sessions may run at once, in all and for one user; 0 for any number.
  std::size_t sessions = 0;
  std::size_t sessions_per_user = 0;
  bool operator==(const Limits&) const = default;
};

// Where a session's webhooks go.
struct Notify {
  std::string url;              // Empty if it sends none.
  std::vector<std::string> on;  // The names of statuses.
  std::string secret_env;
  bool operator==(const Notify&) const = default;
};

// When servers and workers start a session by themselves.
struct Schedule {
  std::string cron;
  std::string timezone;
  std::string task;
  Variables variables;
  Milliseconds catch_up = 0;  // How late a firing may start; 0 for any time.
  bool may_overlap = false;
  bool operator==(const Schedule&) const = default;
};

// A script, a recording or a file of a skill, which travels with the session.
struct AgentFile {
  std::string path;  // Relative to the agent file.
  std::string content;
  bool executable = false;
  bool operator==(const AgentFile&) const = default;
};

// What a final answer has to be.
struct AnswerRule {
  std::string schema;  // A JSON Schema; empty for any text.
  int repairs = 0;
  bool operator==(const AnswerRule&) const = default;
};

struct Subagent;

struct Agent {
  std::string name;
  std::string source;  // The absolute path that the agent file had.
  std::optional<ModelSettings> model;
  Role role;
  Limits limits;
  ContextSettings context;
  std::vector<ContextSettings> presets;
  std::optional<ModelSettings> summary_model;  // Otherwise `model` writes the summaries.
  Role summary_role;
  std::vector<Tool> tools;  // Sorted by name.
  std::vector<AgentFile> files;
  std::vector<ModelSettings> fallbacks;  // Next first.
  std::size_t fell_back = 0;             // How far those two have moved on from the file's order.
  std::vector<McpServer> servers;        // `tools` has theirs once they have listed them.
  std::vector<Subagent> subagents;
  AnswerRule answer;
  // From a caller: text for the end of the role, and a schema in place of the file's.
  std::string instructions;
  std::string caller_schema;
  bool reviews_answer = false;   // The caller has a say in whether an answer is valid.
  std::string sampling;          // From a caller too: a JSON object, as in models/wire.hpp.
  bool model_is_chosen = false;  // By a user, in place of the file's.
  // The user whose token supplied its functions. Empty for an operator or a local program.
  std::string supplier;
  MemorySettings memory;
  std::optional<ModelSettings> embedding_model;
  std::optional<ModelSettings> rerank_model;
  bool share_workspace = false;  // Also among served sessions, and those that have a user.
  // The environment variables that the file declares to be secrets, and to be none.
  std::vector<std::string> secrets;
  std::vector<std::string> not_secrets;
  bool is_program = false;  // See state/program.hpp. Its tools are those that it has called.
  Notify notify;
  ToolSearchSettings tool_search;
  ToolOffer offer;                         // As the latest ToolsOffered has it.
  std::vector<Skill> skills;               // Sorted by name.
  std::vector<std::string> skill_sources;  // The absolute paths of the folders that hold them.
  bool reads_agents_md = false;
  bool operator==(const Agent&) const;
};

// All that a session starts with.
struct Definition {
  Agent agent;
  std::string workspace;  // Absolute; empty if the file names none.
  Variables defaults;     // Those under [variables] that are new, or were edited.
  std::vector<Step> steps;
  std::vector<Schedule> schedules;  // A subagent has none, and no session stores them.
  bool operator==(const Definition&) const = default;
};

struct Subagent {
  std::string tool;
  int share = 0;  // Of what is left of the parent's budgets, in hundredths.
  Definition definition;
  bool operator==(const Subagent&) const = default;
};

[[nodiscard]] const McpServer* find_server(const Agent& agent, std::string_view name);
[[nodiscard]] const Subagent* find_subagent(const Agent& agent, std::string_view tool);

// One that has neither a model nor steps of its own uses its parent's models.
[[nodiscard]] Definition definition_under(const Agent& parent, const Subagent& subagent);

// The caller's, or else the file's. Empty if any text will do.
[[nodiscard]] const std::string& answer_schema(const Agent& agent);

// Makes the next fallback its model, and that the last fallback.
void fall_back(Agent& agent);

// The one that answers, its fallbacks, and those that help it.
[[nodiscard]] std::vector<const ModelSettings*> models_of(const Agent& agent);

// Those of them that hold a conversation.
[[nodiscard]] std::vector<const ModelSettings*> chat_models_of(const Agent& agent);

// The one that would judge notes, if it has one that is no recording.
[[nodiscard]] const ModelSettings* judge_of(const Agent& agent);

// Every program that it names, with empty ones for the tools that have none.
[[nodiscard]] std::vector<const Command*> commands_of(const Agent& agent);

// Those that a request carries.
[[nodiscard]] const std::vector<Tool>& offered_tools(const Agent& agent);

// Whether the agent has the tool, and requests do not carry it.
[[nodiscard]] bool is_deferred(const Agent& agent, std::string_view tool);

// Among all that it has, deferred or not, and the two that reach the deferred ones.
[[nodiscard]] const Tool* find_tool(const Agent& agent, std::string_view name);
[[nodiscard]] const Skill* find_skill(const Agent& agent, std::string_view name);
[[nodiscard]] const AgentFile* find_file(const Agent& agent, std::string_view path);
[[nodiscard]] const ContextSettings* find_preset(const Agent& agent, std::string_view name);
[[nodiscard]] std::vector<std::string> tool_names(const Agent& agent);

// The environment variables that its models, tools, servers and subagents are given, and those that
// it declares to be secrets.
[[nodiscard]] std::vector<std::string> secret_names(const Agent& agent);

}  // namespace perdure
