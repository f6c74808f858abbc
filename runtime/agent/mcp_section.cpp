// [mcp.NAME], and files of mcpServers.

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "runtime/agent/sections.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/mcp/catalog.hpp"
#include "tools/mcp/references.hpp"

namespace perdure {
namespace {

// One entry, wherever it is written.

constexpr std::size_t max_pairs = 100;

// Other clients take a number or a boolean for its text.
std::string text_of(const Json& value, std::string_view key) {
  if (value.is_array() || value.is_object()) {
    throw bad_input(fmt::format("'{}' takes text here, not a list or a table", key));
  }
  std::string text = value.is_null() ? "" : as_text(value);
  if (text.find('\0') != std::string::npos) {
    throw bad_input(fmt::format("'{}' cannot hold a NUL", key));
  }
  if (text.find("${input:") != std::string::npos) {
    throw bad_input(fmt::format(
        "'{}' has an ${{input:...}}, which only an editor can ask for; write ${{NAME}}", key));
  }
  return literal_text(text);
}

std::vector<Header> pairs_of(const Json& entry, std::string_view key) {
  if (!entry[key].is_null() && !entry[key].is_object()) {
    throw bad_input(
        fmt::format("'{}' must be a table of names and values, such as "
                    "{{ TOKEN = \"${{TOKEN}}\" }}",
                    key));
  }
  if (entry[key].members().size() > max_pairs) {
    throw bad_input(fmt::format("'{}' holds at most {} entries", key, max_pairs));
  }
  const auto allowed = [](char c) {
    return is_alphanumeric(c) || c == '_' || c == '-' || c == '.';
  };
  std::vector<Header> pairs;
  for (const auto& [name, value] : entry[key].members()) {
    if (name.empty() || !std::ranges::all_of(name, allowed)) {
      throw bad_input(fmt::format("a name under '{}' has only letters, digits, _, - and .", key));
    }
    std::erase_if(pairs, [&again = name](const Header& pair) { return pair.name == again; });
    pairs.push_back({name, text_of(value, key)});
  }
  return pairs;
}

void check_type(const std::string& type, bool remote) {
  if (type == "sse") {
    throw bad_input(
        "the type 'sse' is the HTTP+SSE transport, which Perdure does not speak; name "
        "the server's Streamable HTTP URL, with the type 'http'");
  }
  const bool http =
      is_among(type, {"http", "streamable-http", "streamable_http", "streamableHttp", "remote"});
  if (!type.empty() && (remote ? !http : !is_among(type, {"stdio", "local"}))) {
    throw bad_input("'type' is 'stdio' with a 'command', and 'http' with a 'url'");
  }
}

// The agent's servers.

namespace fs = std::filesystem;

constexpr std::size_t max_servers = 200;

// A server's entry, and where a mistake in it is reported.
struct EntryOrigin {
  std::string name;
  Json entry;
  std::string source;
  Table table;
  std::string key;
};

const std::vector<std::string>& entry_keys() {
  static const std::vector<std::string> keys = {"command", "args", "env",    "cwd",
                                                "type",    "url",  "headers"};
  return keys;
}

McpRule read_rule(const Table& table, const std::string& tool, Agent& agent) {
  McpRule rule{.tool = tool,
               .description = table.text("description"),
               .timeout = table.seconds("timeout", 0),
               .check = read_command(table, "check", agent),
               .key = table.texts("key"),
               .approval_deadline = table.duration("approval_deadline", 0)};
  if (table.has("effect")) {
    rule.effect = table.choice("effect", {"none", "idempotent", "once"}, Effect::once);
  }
  if (table.has("approval")) {
    Tool unlisted{.parameters = "{}"};
    read_approval(table, unlisted);
    rule.approval = unlisted.approval;
    rule.approval_if = unlisted.approval_if;
  }
  return rule;
}

void read_tool_options(const Table& table, McpServer& server, Agent& agent) {
  server.only = table.texts("only");
  server.except = table.texts("except");
  if (table.has("only") && (server.only.empty() || table.has("except"))) {
    throw table.error("only", "'only' names one tool or more, and does not go with 'except'");
  }
  server.trust_annotations = table.flag("trust_annotations", false);
  server.without_instructions = !table.flag("instructions", true);
  server.defaults = read_rule(table, "", agent);
  const Table tools = table.table("tools");
  for (const std::string& name : tools.keys()) {
    tools.table(name).allow(
        {"description", "effect", "approval", "approval_deadline", "timeout", "check", "key"});
    server.rules.push_back(read_rule(tools.table(name), name, agent));
  }
}

// A script is found as a tool's is, but beside the file that names it. With a `cwd`, or a path that
// depends on a variable, the server is one that is installed there.
Command command_of(const McpEntry& entry, const EntryOrigin& origin, Agent& agent) {
  if (entry.words.empty() || !entry.cwd.empty() || entry.words[0].find("${") != std::string::npos) {
    return {entry.words};
  }
  return command_in(fs::path(origin.source).parent_path(), entry.words, agent);
}

McpServer read_server(const EntryOrigin& origin, Agent& agent) {
  try {
    const McpEntry entry = read_entry(origin.entry);
    const bool relative = !entry.cwd.empty() && !entry.cwd.starts_with("${");
    return {
        .name = origin.name,
        .command = command_of(entry, origin, agent),
        .cwd = relative ? (fs::path(origin.source).parent_path() / entry.cwd).string() : entry.cwd,
        .url = entry.url,
        .env = entry.env,
        .headers = entry.headers,
        .source = origin.source};
  } catch (const Error& error) {
    throw origin.table.error(
        origin.key,
        origin.source == agent.source
            ? fmt::format("[mcp.{}]: {}", origin.name, error.what())
            : fmt::format("'{0}' in {1}: {2}. To go without it, set disabled = true "
                          "under [mcp.{3}]",
                          origin.name, origin.source, error.what(), serialize(origin.name)));
  }
}

void require_few(const Table& root, std::string_view key, const Json& servers) {
  if (servers.members().size() > max_servers) {
    throw root.error(key, fmt::format("a file names at most {} servers", max_servers));
  }
}

std::vector<EntryOrigin> origins_in_file(const Table& root, const Agent& agent) {
  if (!root.has("mcp_servers")) {
    return {};
  }
  const std::string path =
      (fs::path(agent.source).parent_path() / root.text("mcp_servers")).lexically_normal();
  Json entries;
  try {
    entries = read_entries(path);
  } catch (const Error& error) {
    throw root.error("mcp_servers", error.what());
  }
  if (!entries.is_object()) {
    throw root.error("mcp_servers", path + " has no object named mcpServers");
  }
  require_few(root, "mcp_servers", entries);
  std::vector<EntryOrigin> origins;
  for (const auto& [name, entry] : entries.members()) {
    if (&entry == entries.find(name)) {
      origins.push_back({name, entry, path, root, "mcp_servers"});
    }
  }
  return origins;
}

std::vector<EntryOrigin> origins_of(const Table& root, const Agent& agent) {
  std::vector<EntryOrigin> origins = origins_in_file(root, agent);
  const std::vector<std::string> in_file = map_to_vector(origins, &EntryOrigin::name);
  std::vector<std::string> keys = entry_keys();
  keys.insert(keys.end(), {"disabled", "only", "except", "trust_annotations", "effect", "approval",
                           "approval_deadline", "timeout", "tools", "instructions"});
  const Table all = root.table("mcp");
  require_few(root, "mcp", root.value("mcp"));
  for (const std::string& name : all.keys()) {
    const Table table = all.table(name);
    table.allow(keys);
    const auto given = std::ranges::find_if(entry_keys(), std::bind_front(&Table::has, &table));
    const bool known = std::ranges::count(in_file, name) > 0;
    if (known && given != entry_keys().end()) {
      throw table.error(*given, fmt::format("'{}' is in {}, so its '{}' belongs there", name,
                                            root.text("mcp_servers"), *given));
    }
    if (known) {
      continue;
    }
    if (table.has("command") == table.has("url")) {
      throw all.error(name,
                      fmt::format("[mcp.{}] needs either 'command' or 'url', or the name of a "
                                  "server in 'mcp_servers'{}",
                                  name, did_you_mean(name, in_file)));
    }
    for (const std::string key : {"args", "env", "cwd", "headers"}) {
      if (table.has(key) && table.has("url") != (key == "headers")) {
        throw table.error(key, fmt::format("a server with a '{}' has no '{}'",
                                           table.has("url") ? "url" : "command", key));
      }
    }
    origins.push_back({name, all.value(name), agent.source, all, name});
  }
  return origins;
}

// The start of a tool's name has to tell which server it is from.
void check_prefix(const EntryOrigin& origin, const Agent& agent) {
  const std::string prefix = mcp_prefix(origin.name);
  if (origin.name.empty()) {
    throw origin.table.error(origin.key, "a server needs a name");
  }
  for (const McpServer& other : agent.servers) {
    if (prefix.starts_with(mcp_prefix(other.name)) || mcp_prefix(other.name).starts_with(prefix)) {
      throw origin.table.error(origin.key,
                               fmt::format("the tools of the servers '{}' and '{}' could "
                                           "get the same names; rename one",
                                           other.name, origin.name));
    }
  }
}

}  // namespace

McpEntry read_entry(const Json& entry) {
  McpEntry read{.cwd = text_of(entry["cwd"], "cwd"),
                .url = text_of(entry["url"], "url"),
                .env = pairs_of(entry, "env"),
                .headers = pairs_of(entry, "headers")};
  if (entry["command"].is_array() || (!entry["args"].is_null() && !entry["args"].is_array())) {
    throw bad_input("'command' is the program alone, and 'args' the list of its arguments");
  }
  const std::string program = text_of(entry["command"], "command");
  if (program.empty() == read.url.empty()) {
    throw bad_input("it needs either 'command' or 'url'");
  }
  check_type(text_of(entry["type"], "type"), program.empty());
  if (!program.empty()) {
    read.words = {program};
    for (const Json& argument : entry["args"].items()) {
      read.words.push_back(text_of(argument, "args"));
    }
    read.headers.clear();
    return read;
  }
  if (const Refusal refusal = references_in(read.url).empty() ? check_url(read.url) : Refusal()) {
    throw bad_input(*refusal);
  }
  return {.url = read.url, .headers = read.headers};
}

void read_mcp(const Table& root, Agent& agent) {
  for (const EntryOrigin& origin : origins_of(root, agent)) {
    const Table table = root.table("mcp").table(origin.name);
    if (table.flag("disabled", origin.entry["disabled"].is_true())) {
      continue;
    }
    check_prefix(origin, agent);
    McpServer server = read_server(origin, agent);
    server.switched_on = texts_in(origin.entry["switched_on"]);
    server.switched_off = texts_in(origin.entry["switched_off"]);
    read_tool_options(table, server, agent);
    agent.servers.push_back(std::move(server));
  }
  std::ranges::sort(agent.servers, {}, &McpServer::name);
  withhold_values(agent);
}

}  // namespace perdure
