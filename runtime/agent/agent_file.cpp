#include "runtime/agent/agent_file.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <unistd.h>

#include "runtime/agent/sections.hpp"
#include "runtime/agent/table.hpp"
#include "state/definition/template.hpp"
#include "support/error_codes.hpp"
#include "support/os/files.hpp"
#include "support/ranges.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_attached_bytes = std::size_t{32} << 20U;
constexpr std::size_t max_subagents = 64;
constexpr std::size_t max_subagent_depth = 3;

fs::path beside(const Agent& agent, const std::string& path) {
  return fs::path(agent.source).parent_path() / path;
}

// Opening a pipe would wait for a writer, who may never come.
void require_regular_file(const fs::path& path) {
  if (access(path.c_str(), R_OK) != 0) {
    throw bad_input(system_failure("cannot read " + path.string()).what());
  }
  if (std::error_code vanished; !fs::is_regular_file(path, vanished)) {
    throw bad_input(path.string() + " is not a regular file");
  }
}

std::string attached_text(const Table& table, Agent& agent) {
  return saved_text(attach_file(table, "file", agent).content, table.text("file"));
}

Variables read_defaults(const Table& table, const Variables& known) {
  Variables defaults;
  for (const std::string& name : table.keys()) {
    const Variable variable{
        .name = name, .value = serialize(table.value(name)), .is_default = true};
    table.throw_if_refused(name, check_assignment(defaults, {variable}));
    if (replaces(variable, known)) {
      defaults.push_back(variable);
    }
  }
  return defaults;
}

Role read_role(const Table& table, Agent& agent, const Variables& variables) {
  table.allow({"version", "template", "file"});
  if (table.has("template") && table.has("file")) {
    throw table.error("file", "give 'template' or 'file', not both");
  }
  Role role{.version = table.value("version").is_number() ? table.value("version").digits()
                                                          : table.text("version"),
            .text = table.text("template")};
  if (table.has("file")) {
    role.text = attached_text(table, agent);
  }
  const char* key = table.has("file") ? "file" : "template";
  table.at_line(key, [&] { check_template(role.text); });
  for (const std::string& path : placeholders(role.text)) {
    check_path(table, key, path, variables);
  }
  return role;
}

Limits read_limits(const Table& table) {
  table.allow({"turns", "repeats", "output", "tokens", "cost", "seconds", "outage", "wait", "waits",
               "sessions", "sessions_per_user"});
  const auto usual_outage = static_cast<int>(Limits().outage / 1000);
  const Limits limits{
      .turns = table.integer("turns", 1, default_limits.turns),
      .repeats = table.integer("repeats", 2, default_limits.repeats),
      .output = static_cast<std::size_t>(
          table.integer("output", 200, static_cast<int>(default_limits.output))),
      .tokens = static_cast<std::size_t>(table.integer("tokens", 1, 0)),
      .cost = table.money("cost", 0),
      .time = table.seconds("seconds", 0),
      .outage = Milliseconds{table.integer("outage", 0, usual_outage)} * 1000,
      .wait = table.duration("wait", Limits().wait),
      .waits = table.integer("waits", 1, Limits().waits),
      .sessions = static_cast<std::size_t>(table.integer("sessions", 1, 0)),
      .sessions_per_user = static_cast<std::size_t>(table.integer("sessions_per_user", 1, 0))};
  if (table.has("cost") && limits.cost == 0) {
    throw table.error("cost", "'cost' must be above 0");
  }
  return limits;
}

AnswerRule read_answer(const Table& table, Agent& agent) {
  constexpr int usual_repairs = 2;
  if (!table.exists()) {
    return {.repairs = usual_repairs};
  }
  table.allow({"schema", "file", "repairs"});
  if (table.has("schema") == table.has("file") || !agent.model) {
    throw table.error("schema", "[answer] needs a [model], and either 'schema' or 'file'");
  }
  const char* key = table.has("file") ? "file" : "schema";
  const Json schema = table.has("file") ? saved_json(attached_text(table, agent), table.text(key))
                                        : table.object(key);
  table.throw_if_refused(key, check_schema(schema),
                         "the answer's schema is not a usable JSON Schema: ");
  return {serialize(schema), table.integer("repairs", 0, usual_repairs)};
}

// What the reading of a file knows from those that led to it.
struct Lineage {
  const std::vector<std::string>& modes;
  std::vector<std::string> sources;
  std::optional<ModelSettings> model;  // The parent's.
  std::size_t& subagents;              // Read so far, in the whole tree.
  bool must_run = true;
  ProgramTools functions = std::vector<Tool>();  // A subagent has none.
};

Definition read_definition(const std::string& path, const ModelOverride& model,
                           const Variables& known, const Lineage& lineage);

// To a subagent they are given values, which neither its own defaults nor an edit replaces.
Variables handed_down(Variables variables) {
  std::erase_if(variables, [](const Variable& variable) { return variable.lifted; });
  for (Variable& variable : variables) {
    variable.is_default = false;
  }
  return variables;
}

Tool read_subagent(const Table& table, const std::string& name, const Variables& variables,
                   const Lineage& lineage, Agent& parent) {
  table.allow({"agent", "description", "budget", "approval", "approval_deadline"});
  Lineage below{lineage.modes, lineage.sources, parent.model, lineage.subagents};
  below.sources.push_back(parent.source);
  const fs::path path = fs::weakly_canonical(named_file(table, "agent", parent));
  if (std::ranges::count(below.sources, path.string()) > 0) {
    throw table.error("agent", "an agent cannot be its own subagent, nor that of one below it");
  }
  if (below.sources.size() > max_subagent_depth || ++below.subagents > max_subagents) {
    throw table.error("agent",
                      fmt::format("an agent has at most {} subagents in all, {} levels deep",
                                  max_subagents, max_subagent_depth));
  }
  const double share = table.has("budget") ? table.value("budget").number().value_or(0) : 0.5;
  if (share < 0.01 || share > 1) {
    throw table.error("budget", "'budget' is a share of what the parent has left, from 0.01 to 1");
  }
  Variables known = handed_down(variables);
  assign(known, {{"task", R"("")"}});
  Definition child = read_definition(path, {}, known, below);
  if (uses_variable(scope_placeholders(child.agent), "task")) {
    throw table.error("agent", "a subagent's scope cannot use {{task}}, which a model writes");
  }
  inherit_variables(child, variables);
  child.workspace.clear();  // It works in its parent's.
  Tool tool{.name = name,
            .description =
                table.text("description", "Hand a task to the agent " + child.agent.name + "."),
            .parameters =
                R"({"type":"object","required":["task"],"properties":{"task":{"type":"string",)"
                R"("minLength":1,"description":"All that it needs: it sees nothing else."}}})",
            .kind = ToolKind::agent,
            .effect = only_reads(child.agent) ? Effect::none : Effect::once};
  read_approval(table, tool);
  parent.subagents.push_back({name, static_cast<int>(std::lround(share * 100)), std::move(child)});
  return tool;
}

Definition read_definition(const std::string& path, const ModelOverride& model,
                           const Variables& known, const Lineage& lineage) {
  const Table root(read_toml(path));
  root.allow({"name",         "workspace",       "builtin",      "runtime_tools",
              "model",        "fallback",        "role",         "answer",
              "context",      "summary_model",   "summary_role", "limits",
              "variables",    "tools",           "mcp",          "mcp_servers",
              "steps",        "knowledge",       "memory",       "embedding_model",
              "rerank_model", "share_workspace", "secrets",      "schedules",
              "notify",       "functions",       "skills",       "agents_md",
              "tool_search"});

  Definition definition{.defaults = read_defaults(root.table("variables"), known)};
  Variables variables = known;
  assign(variables, definition.defaults);

  Agent& agent = definition.agent;
  agent.source = fs::weakly_canonical(fs::absolute(path));
  agent.name = root.text("name", fs::path(path).stem().string());
  read_models(root, model, agent);
  const bool borrows_model = !agent.model && !root.has("steps") && lineage.model &&
                             lineage.model->provider != Provider::replay;
  if (borrows_model) {
    agent.model = lineage.model;
  }
  agent.role = read_role(root.table("role"), agent, variables);

  agent.answer = read_answer(root.table("answer"), agent);
  read_context(root.table("context"), lineage.modes, agent);
  read_memory(root, agent);
  agent.summary_role = root.has("summary_role")
                           ? read_role(root.table("summary_role"), agent, {{"tokens", "0"}})
                           : default_summary_role();
  const auto subagent = [&](const Table& table, const std::string& name) {
    return read_subagent(table, name, variables, lineage, agent);
  };
  read_skills(root, agent);
  read_tools(root, subagent, agent);
  read_scope_defaults(root.table("variables"), agent);
  read_mcp(root, agent);
  read_secrecy(root.table("secrets"), agent);
  agent.limits = read_limits(root.table("limits"));
  root.table("limits").throw_if_refused("cost", check_prices(agent));
  // The functions join the agent later, and are here only for the steps to be checked against.
  std::vector<Tool> own_tools = agent.tools;
  if (lineage.functions) {
    agent.tools.insert(agent.tools.end(), lineage.functions->begin(), lineage.functions->end());
    std::ranges::sort(agent.tools, {}, &Tool::name);
  }
  static_cast<void>(root.texts("functions"));  // Its type is checked by every way in.
  definition.steps = read_steps(root, agent, variables, !lineage.functions);
  agent.tools = std::move(own_tools);
  if (!agent.model && definition.steps.empty() && lineage.must_run) {
    throw root.error("model", "an agent needs a [model], or [[steps]] that name tools");
  }
  // A subagent runs and reports as a part of its parent.
  if (lineage.sources.empty()) {
    definition.schedules = read_schedules(root, definition);
    agent.notify = read_notify(root.table("notify"));
  }
  if (root.has("workspace")) {
    const std::string named = root.text("workspace");
    if (replace_all(named, "{{user}}", "").find("{{") != std::string::npos) {
      throw root.error("workspace",
                       "the only variable that a workspace's path can have is {{user}}");
    }
    definition.workspace = beside(agent, named);
  }
  agent.share_workspace = root.flag("share_workspace", false);
  if (borrows_model) {
    agent.model.reset();  // It gets the one that its parent has when it is called.
  }
  return definition;
}

}  // namespace

std::string named_file(const Table& table, std::string_view key, const Agent& agent) {
  const fs::path path = beside(agent, table.required_text(key));
  table.at_line(key, [&] { require_regular_file(path); });
  return path;
}

const AgentFile& attach_file(Agent& agent, const std::string& path) {
  const std::string normal =
      beside(agent, path).lexically_normal().lexically_relative(beside(agent, ""));
  if (const AgentFile* known = find_file(agent, normal)) {
    return *known;
  }
  try {
    const fs::path original = beside(agent, normal).lexically_normal();
    require_regular_file(original);
    agent.files.push_back({.path = normal,
                           .content = read_file(original, max_attached_bytes),
                           .executable = access(original.c_str(), X_OK) == 0});
  } catch (const Error& error) {
    throw bad_input(fmt::format("{}; paths are relative to the agent file", error.what()));
  }
  std::size_t bytes = 0;
  for (const AgentFile& file : agent.files) {
    bytes += file.content.size();
  }
  if (bytes > max_attached_bytes) {
    throw bad_input(
        "the files that travel with an agent hold at most 32 MiB in all; name a "
        "large program by its absolute path, or put it on PATH");
  }
  return agent.files.back();
}

const AgentFile& attach_file(const Table& table, std::string_view key, Agent& agent) {
  const std::string path = table.required_text(key);
  return *table.at_line(key, [&] { return &attach_file(agent, path); });
}

void check_variable_name(const Table& table, std::string_view key, const std::string& name) {
  const auto allowed = [](char c) { return is_alphanumeric(c) || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, allowed)) {
    throw table.error(
        key, fmt::format("'{}' takes the name of an environment variable, never a value", key));
  }
}

bool check_path(const Table& table, std::string_view key, const std::string& path,
                const Variables& variables) {
  const Variable* variable = variable_of(path, variables);
  if (variable == nullptr) {
    const std::string name = first_name(path);
    const Error located = table.error(
        key, fmt::format("the variable '{}' has no value, and none under [variables]{}", name,
                         did_you_mean(name, map_to_vector(variables, &Variable::name))));
    throw bad_input(located.what(), ErrorCode::missing_variable, {{"variable", name}});
  }
  if (variable->value == "null") {
    return false;
  }
  table.throw_if_refused(key, expand("{{" + path + "}}", variables).unfilled);
  return true;
}

Definition read_agent_file(const std::string& path, const ModelOverride& model,
                           const Variables& known, const std::vector<std::string>& modes,
                           const ProgramTools& functions) {
  std::size_t subagents = 0;
  Definition definition =
      read_definition(path, model, known, {modes, {}, {}, subagents, true, functions});
  redact_skills(definition.agent);
  return definition;
}

std::vector<Tool> declared_functions(const std::string& path) {
  return map_to_vector(Table(read_toml(path)).texts("functions"), [](const std::string& name) {
    return Tool{.name = name, .parameters = R"({"type":"object"})", .kind = ToolKind::function};
  });
}

Agent read_memory_file(const std::string& path, const Variables& known,
                       const std::vector<std::string>& modes) {
  std::size_t subagents = 0;
  Agent agent =
      read_definition(path, {}, known, {modes, {}, {}, subagents, false, std::nullopt}).agent;
  if (agent.memory.top == 0) {
    agent.memory = default_memory();
  }
  return agent;
}

bool only_reads(const Agent& agent) {
  const auto harmless = [](const McpServer& server) {
    return server.defaults.effect == Effect::none &&
           std::ranges::all_of(server.rules, [](const McpRule& rule) {
             return rule.effect.value_or(Effect::none) == Effect::none;
           });
  };
  return std::ranges::all_of(agent.servers, harmless) &&
         std::ranges::all_of(agent.tools,
                             [](const Tool& tool) { return tool.effect == Effect::none; });
}

void inherit_variables(Definition& child, const Variables& variables) {
  const Variables given = handed_down(variables);
  const std::vector<std::string> names = placeholders_of(child);
  std::set<std::string_view> seen;
  for (const std::string& used : names) {
    const Variable* inherited = variable_of(used, given);
    if (inherited != nullptr && seen.insert(inherited->name).second) {
      assign(child.defaults, {*inherited});
    }
  }
}

}  // namespace perdure
