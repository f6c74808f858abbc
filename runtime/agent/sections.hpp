#pragma once

// The readers of an agent file's larger sections, for this folder alone. They block on the files
// that a section names, and throw bad input that names a line unless they say otherwise.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/agent/agent_file.hpp"
#include "runtime/agent/table.hpp"
#include "support/json.hpp"
#include "support/net/http.hpp"

namespace perdure {

// The path of the file that `key` names, relative to the agent file. Refuses all but a regular file
// that can be read.
[[nodiscard]] std::string named_file(const Table& table, std::string_view key, const Agent& agent);

// Reads a file, relative to the agent file, and makes it travel with the agent. Throws bad input
// that names no line.
const AgentFile& attach_file(Agent& agent, const std::string& path);

// The same for the file that `key` names, with its line.
const AgentFile& attach_file(const Table& table, std::string_view key, Agent& agent);

// Refuses what is not an environment variable's name, without repeating it: it may be the value.
void check_variable_name(const Table& table, std::string_view key, const std::string& name);

// Attaches the script that `words` name in `folder`, if any. Throws bad input that names no line.
[[nodiscard]] Command command_in(const std::string& folder, std::vector<std::string> words,
                                 Agent& agent);

// The same for a list of words in the agent file, with its line.
[[nodiscard]] Command read_command(const Table& table, std::string_view key, Agent& agent);

// Refuses a value that looks like a credential, unless it is ${NAME} for a name in `env`.
[[nodiscard]] std::vector<Header> read_headers(const Table& table,
                                               const std::vector<std::string>& env);

// `api_key_env`, `api_key_command`, `env` and `headers`, which the section of every kind of model
// takes.
void read_credentials(const Table& table, const Agent& agent, ModelSettings& model);

// `prices` and `listed_as`, which they all take too.
void read_pricing(const Table& table, ModelSettings& model);

// Refuses a path that `variables` cannot fill. A null stands for a value to come, and gives false.
bool check_path(const Table& table, std::string_view key, const std::string& path,
                const Variables& variables);

[[nodiscard]] Condition read_condition(const Table& table, std::string_view key);

// `approval`, which is true, false or a condition, for a tool of any kind.
void read_approval(const Table& table, Tool& tool);

void read_models(const Table& root, const ModelOverride& model, Agent& agent);
void read_context(const Table& table, const std::vector<std::string>& modes, Agent& agent);
void read_memory(const Table& root, Agent& agent);
// Once the subagents are read, as it is for their scopes too.
void read_scope_defaults(const Table& variables, Agent& agent);
void read_skills(const Table& root, Agent& agent);
// Puts stand-ins for the secrets in its skills and its subagents', once all of the agent is read.
void redact_skills(Agent& agent);
// Takes a [tools.NAME] that names an agent file, and adds that agent to the one being read.
using SubagentReader = std::function<Tool(const Table&, const std::string& name)>;
void read_tools(const Table& root, const SubagentReader& read_subagent, Agent& agent);

// The values of a server's `env` and `headers` stay in the file that has them. This puts a name in
// the place of each, under which secrets_of finds it again.
void withhold_values(Agent& agent);

void read_secrecy(const Table& table, Agent& agent);

// [mcp.NAME] and `mcp_servers`.
void read_mcp(const Table& root, Agent& agent);

// If the step has `sleep` or `wait_for`, gives it the tool and arguments for that and returns true.
[[nodiscard]] bool read_wait(const Table& table, const Agent& agent, Step& step);

[[nodiscard]] std::vector<Step> read_steps(const Table& root, const Agent& agent,
                                           const Variables& variables, bool has_any_function);

// Refuses the mistakes in the use of variables that can be found before anything runs. `tables` has
// the place of each step, and the steps' needs are sound.
void check_data_flow(const std::vector<Table>& tables, const std::vector<Step>& steps,
                     const Agent& agent, const Variables& variables);
// Once the steps are read.
[[nodiscard]] std::vector<Schedule> read_schedules(const Table& root, const Definition& definition);
[[nodiscard]] Notify read_notify(const Table& table);

inline constexpr Limits default_limits{.turns = 200, .repeats = 5, .output = 20'000};
[[nodiscard]] ContextSettings default_context();
[[nodiscard]] MemorySettings default_memory();

// The instructions for writing summaries.
[[nodiscard]] Role default_summary_role();

// The tools that the runtime itself answers.
[[nodiscard]] std::vector<Tool> runtime_tools(const MemorySettings& memory = {});

// An MCP server in the form that other clients use.
struct McpEntry {
  std::vector<std::string> words;
  std::string cwd;
  std::string url;
  std::vector<Header> env;
  std::vector<Header> headers;
};

// The entries in an agent file or in another client's file, by their names. The latter's come in
// one form: the keys that read_entry() knows, `disabled`, and the lists `switched_on` and
// `switched_off`. Null if it has none. Throws bad input, also for anything but a small regular
// file.
[[nodiscard]] Json read_entries(const std::string& path);

// Ignores keys that it does not know. Throws bad input that names no place, and repeats no value.
[[nodiscard]] McpEntry read_entry(const Json& entry);

}  // namespace perdure
