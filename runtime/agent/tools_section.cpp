// `builtin`, `runtime_tools`, [tools.NAME] and [tool_search].

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "runtime/agent/sections.hpp"
#include "runtime/context/tool_offer.hpp"
#include "state/definition/template.hpp"
#include "state/definition/waits.hpp"
#include "support/net/http.hpp"
#include "support/secret_rule.hpp"
#include "support/text.hpp"
#include "tools/allow.hpp"
#include "tools/builtin/builtin.hpp"
#include "tools/schema/condition.hpp"
#include "tools/schema/schema.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {
namespace {

// No other variable fills a header, as a model or a user's own request may have set it.
std::string header_template(std::string_view text) {
  check_template(text);
  for (const std::string& name : placeholders(text)) {
    if (name != "user" && name != "session") {
      throw bad_input(fmt::format(
          "{{{{{}}}}} cannot be filled: a header takes only {{{{user}}}} and {{{{session}}}}",
          name));
    }
  }
  return std::string(text);
}

// The definition is stored and exported, so a credential may enter a header only by name.
std::vector<Header> headers_in(const Table& table, const std::vector<std::string>& env,
                               std::string (*read_value)(std::string_view)) {
  std::vector<Header> headers;
  for (const std::string& name : table.keys()) {
    const std::string written = table.text(name);
    const std::string value = table.at_line(name, [&] { return read_value(written); });
    std::string rest = value;
    for (const std::string& variable : env) {
      rest = replace_all(rest, "${" + variable + "}", "");
    }
    const auto named = [&](const char* part) {
      return fold_case(name).find(part) != std::string::npos;
    };
    if (!is_plain_name(name) || value.find_first_of("\r\n") != std::string::npos) {
      throw table.error(name, "a header needs a plain name and a value of one line");
    }
    if (rest.find("${") != std::string::npos) {
      throw table.error(name, "a header can use only the variables under 'env'");
    }
    if (rest == value && value != "{{user}}" && value != "{{session}}" &&
        std::ranges::any_of(std::array{"auth", "key", "token", "secret", "cookie"}, named)) {
      throw table.error(name, fmt::format("header {} would store a secret; write ${{NAME}} in it, "
                                          "and list NAME under 'env'",
                                          name));
    }
    headers.push_back({name, value});
  }
  return headers;
}

Tool described(std::string_view name, const char* description, std::string_view parameters) {
  return {.name = std::string(name),
          .description = description,
          .parameters = serialize(parse_stored_json(parameters)),
          .kind = ToolKind::runtime,
          .effect = Effect::none};
}

namespace fs = std::filesystem;

bool takes_value(std::string_view program, std::string_view option) {
  if (program == "python") {
    return is_among(option, {"-W", "-X"});
  }
  // As in -euo pipefail.
  return program.ends_with("sh") && option.starts_with('-') && !option.starts_with("--") &&
         option.ends_with('o');
}

// The word that an interpreter takes as its script, if that is a file in `folder`. Other
// arguments are left alone: they may name data in the workspace.
std::optional<std::size_t> interpreted_script(const std::vector<std::string>& words,
                                              const fs::path& folder) {
  std::string program = fs::path(words[0]).filename();
  program.erase(program.find_last_not_of("0123456789.") + 1);
  if (!is_among(program,
                {"sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl", "php", "lua"})) {
    return std::nullopt;
  }
  auto word = words.begin() + 1;
  while (word != words.end() && (word->starts_with('-') || takes_value(program, word[-1]))) {
    ++word;
  }
  std::error_code ignored;
  if (word == words.end() || word->starts_with('/') ||
      !fs::is_regular_file(folder / *word, ignored)) {
    return std::nullopt;
  }
  return word - words.begin();
}

// The keys that a built-in tool's table can set too.
void read_tool_options(const Table& table, Tool& tool, Agent& agent) {
  tool.description = table.text("description", tool.description);
  tool.effect = table.choice("effect", {"none", "idempotent", "once"}, tool.effect);
  tool.check = read_command(table, "check", agent);
  read_approval(table, tool);
  tool.timeout = table.seconds("timeout", tool.timeout);
  tool.env = table.texts("env");
  for (const std::string& name : tool.env) {
    check_variable_name(table, "env", name);
  }
  if (table.has("key")) {
    tool.key = table.texts("key");
  }
  table.throw_if_refused("key", check_key(tool));
}

void read_builtin(const Table& table, Tool& tool, Agent& agent) {
  std::vector<std::string> keys = {"description"};
  if (tool.kind == ToolKind::workspace) {
    keys.insert(keys.end(),
                {"effect", "check", "key", "approval", "approval_deadline", "timeout", "env"});
  } else if (tool.kind == ToolKind::question) {
    keys.emplace_back("deadline");
  }
  if (tool.name == "shell") {
    keys.insert(keys.end(), {"sandbox", "readable", "allow"});
  }
  table.allow(keys);
  tool.sandbox = table.flag("sandbox", false);
  if (tool.sandbox) {
    tool.approval = table.has("allow");
    tool.description += " It has no network, and can write only in the workspace.";
  }
  for (const std::string& path : table.texts("readable")) {
    if (!tool.sandbox || path.starts_with('~')) {
      throw table.error("readable", "'readable' needs sandbox = true, and paths without ~");
    }
    tool.readable.push_back((fs::path(agent.source).parent_path() / path).lexically_normal());
  }
  read_tool_options(table, tool, agent);
  tool.allow = table.texts("allow");
  for (const std::string& pattern : tool.allow) {
    table.throw_if_refused("allow", check_allow_pattern(pattern));
  }
  if (table.has("allow") && !tool.approval) {
    throw table.error("allow", "with approval = false every command runs, whatever 'allow' lists");
  }
}

Refusal check_tool_url(const Tool& tool) {
  std::string rest = tool.url;
  for (const std::string& variable : tool.env) {
    rest = replace_all(rest, "${" + variable + "}", "");
  }
  if (const Refusal refusal = check_url(tool.url)) {
    const bool has_variable = tool.url.find("${") != std::string::npos;
    return "'url': " + *refusal + (has_variable ? "; only its path and query take ${NAME}" : "");
  }
  if (rest.find("${") != std::string::npos) {
    return "'url' can use only the variables under 'env'";
  }
  if (holds_written_key(tool.url)) {
    return "'url' is stored with the session, so it must not hold a key; write ${NAME} there, and "
           "list NAME under 'env'";
  }
  return std::nullopt;
}

Tool read_own_tool(const Table& table, const std::string& name, Agent& agent) {
  if (!table.has("command") && !table.has("url") &&
      std::ranges::count(builtin_tools(), name, &Tool::name) > 0) {
    throw table.error(
        "url",
        fmt::format(
            "[tools.{}] needs either 'command' or 'url' or 'agent', or its name under 'builtin'",
            name));
  }
  table.allow({"description", "parameters", "command", "url", "headers", "effect", "check", "key",
               "approval", "approval_deadline", "timeout", "env"});
  if (table.has("command") == table.has("url")) {
    throw table.error("url",
                      fmt::format("[tools.{}] needs either 'command' or 'url' or 'agent'", name));
  }
  Json schema = table.object("parameters");
  if (const Refusal refusal = schema.is_null() ? Refusal() : check_schema(schema)) {
    throw table.error("parameters", "'parameters' is not a usable JSON Schema: " + *refusal);
  }
  if (schema.members().empty()) {
    schema = Json::Object{{"type", "object"}, {"properties", Json::Object()}};
  }
  Tool tool{.name = name,
            .parameters = serialize(schema),
            .kind = table.has("url") ? ToolKind::http : ToolKind::command,
            .command = read_command(table, "command", agent),
            .url = table.literal("url"),
            .timeout = default_tool_timeout};
  if (table.has("headers") && !table.has("url")) {
    throw table.error("headers", "only a tool with a 'url' has headers");
  }
  read_tool_options(table, tool, agent);
  if (const Refusal refusal = table.has("url") ? check_tool_url(tool) : Refusal()) {
    throw table.error("url", *refusal);
  }
  tool.headers = headers_in(table.table("headers"), tool.env, header_template);
  return tool;
}

ToolSearchSettings read_tool_search(const Table& table) {
  table.allow({"tokens", "always"});
  return {static_cast<std::size_t>(table.integer("tokens", 1, default_tool_tokens)),
          table.texts("always")};
}

void select_tools(const Table& root, std::string_view key, const std::vector<Tool>& offered,
                  Agent& agent) {
  const std::vector<std::string> names = tool_names({.tools = offered});
  for (const std::string& name : root.texts(key)) {
    if (find_tool(agent, name) == nullptr) {
      agent.tools.push_back(offered[root.index_among(key, name, names)]);
    }
  }
}

}  // namespace

// Every request carries these descriptions, so they are brief.
std::vector<Tool> runtime_tools(const MemorySettings& memory) {
  std::vector<Tool> tools = {
      described("plan_steps", "Plan work of several parts. `needs`: ids of steps to do first.",
                R"({"type": "object", "required": ["steps"], "properties": {
                     "steps": {"type": "array", "minItems": 1, "items": {
                       "type": "object", "required": ["id", "goal"], "properties": {
                         "id": {"type": "string"}, "goal": {"type": "string"},
                         "needs": {"type": "array", "items": {"type": "string"}}}}}}})"),
      described("complete_step",
                "Mark a step done. Tool outputs so far then leave: put what later steps need in "
                "`result` or `variables`.",
                R"({"type": "object", "required": ["id"], "properties": {
                     "id": {"type": "string"}, "result": {"type": "string"},
                     "variables": {"type": "object"}}})"),
      described("set_variables", "Keep named values in view.",
                R"({"type": "object", "required": ["variables"], "properties": {
                     "variables": {"type": "object"}}})"),
      described("pin", "Keep a rule or fact in view. `replaces`: an earlier pin of yours.",
                R"({"type": "object", "required": ["text"], "properties": {
                     "text": {"type": "string"}, "replaces": {"type": "string"}}})"),
      described("recall",
                "Get back earlier or shortened text: search by `query`, or read `ref` from byte "
                "`offset`.",
                R"({"type": "object", "properties": {
                     "query": {"type": "string"}, "ref": {"type": "integer"},
                     "offset": {"type": "integer"}}})"),
  };
  if (has_notes_to_read(memory)) {
    tools.back().description += " A query also searches documents and earlier sessions.";
  }
  if (!memory.writes.empty()) {
    tools.push_back(described(
        "remember",
        "Keep one lasting fact or preference for later sessions, in words that stand alone. "
        "`replaces` lists the ids of notes that it makes obsolete.",
        R"({"type": "object", "required": ["text"], "properties": {
                  "text": {"type": "string"}, "tags": {"type": "array", "items": {"type": "string"}},
                  "replaces": {"type": "array", "items": {"type": "string"}}}})"));
  }
  return tools;
}

Command command_in(const std::string& folder, std::vector<std::string> words, Agent& agent) {
  const bool relative_program = words[0].find('/') != std::string::npos && words[0][0] != '/';
  const std::optional<std::size_t> script =
      relative_program ? std::optional<std::size_t>(0) : interpreted_script(words, folder);
  if (script) {
    const std::string path = fs::path(folder) / words[*script];
    const AgentFile& file = attach_file(agent, path);
    if (relative_program && !file.executable) {
      throw bad_input(fmt::format("{0} is not executable; run chmod +x {0}", words[0]));
    }
    words[*script] = file.path;
  }
  return {std::move(words), script};
}

Command read_command(const Table& table, std::string_view key, Agent& agent) {
  if (!table.has(key)) {
    return {};
  }
  std::vector<std::string> words = table.texts(key);
  if (words.empty() || words[0].empty() || join(words, "").find('\0') != std::string::npos) {
    throw table.error(key, fmt::format("'{}' must start with a program, and hold no NUL", key));
  }
  for (std::size_t at = 1; at < words.size(); ++at) {
    if (holds_written_key(words[at], words[at - 1])) {
      throw table.error(key, fmt::format("'{}' is stored with the session, so it must not hold a "
                                         "password or a key; give that through 'env'",
                                         key));
    }
  }
  return table.at_line(key, [&] {
    for (std::string& word : words) {
      // A longer text, as after `sh -c`, is a script, whose braces are its own affair.
      if (word.starts_with("{{") || word.find_first_of(" \n") == std::string::npos) {
        word = literal_text(word);
      }
    }
    return command_in(fs::path(agent.source).parent_path(), std::move(words), agent);
  });
}

Condition read_condition(const Table& table, std::string_view key) {
  const Json& written = table.value(key);
  return table.at_line(key, [&] {
    check_templates(written["value"]);
    return condition_from(written);
  });
}

void read_approval(const Table& table, Tool& tool) {
  tool.approval_deadline =
      table.duration(tool.kind == ToolKind::question ? "deadline" : "approval_deadline", 0);
  const Json& written = table.value("approval");
  if (written.is_object()) {
    tool.approval = true;
    tool.approval_if = read_condition(table, "approval");
    table.throw_if_refused("approval", check_approval(tool));
  } else if (written.is_bool()) {
    tool.approval = written.is_true();
  } else if (table.has("approval")) {
    throw table.error("approval",
                      "'approval' must be true or false, without quotes, or a condition");
  }
}

std::vector<Header> read_headers(const Table& table, const std::vector<std::string>& env) {
  return headers_in(table, env, literal_text);
}

void read_tools(const Table& root, const SubagentReader& read_subagent, Agent& agent) {
  if (agent.model && !root.has("runtime_tools")) {
    agent.tools = runtime_tools(agent.memory);
  }
  select_tools(root, "runtime_tools", runtime_tools(agent.memory), agent);
  std::vector<Tool> builtins = builtin_tools();
  builtins.insert(builtins.end(), wait_tools().begin(), wait_tools().end());
  select_tools(root, "builtin", builtins, agent);
  const bool has_file_tools = std::ranges::count(agent.tools, ToolKind::workspace, &Tool::kind) > 0;
  agent.reads_agents_md = root.flag("agents_md", has_file_tools) && agent.model;
  if (agent.model && !agent.skills.empty()) {
    agent.tools.push_back(described(skill_tool, "Get a skill's instructions, or a `file` of it.",
                                    R"({"type": "object", "required": ["name"], "properties": {
                                         "name": {"type": "string"}, "file": {"type": "string"}}})"));
  }
  agent.tool_search = read_tool_search(root.table("tool_search"));

  const Table tools = root.table("tools");
  for (const std::string& name : tools.keys()) {
    const Table table = tools.table(name);
    const auto given = std::ranges::find(agent.tools, name, &Tool::name);
    if (given == agent.tools.end()) {
      if (!is_plain_name(name)) {
        throw table.error("", "a tool's name has 1 to 64 of the letters A-Z, digits, _ and -");
      }
      agent.tools.push_back(table.has("agent") ? read_subagent(table, name)
                                               : read_own_tool(table, name, agent));
    } else if (given->kind != ToolKind::runtime || is_wait_tool(&*given)) {
      read_builtin(table, *given, agent);
    } else {
      throw tools.error(name, fmt::format("the runtime has a tool named '{}'; rename this one, or "
                                          "leave that one out of 'runtime_tools'",
                                          name));
    }
  }
  std::ranges::sort(agent.tools, {}, &Tool::name);
}

}  // namespace perdure
