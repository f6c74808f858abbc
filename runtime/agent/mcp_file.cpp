// The files in which other clients keep their MCP servers. Each has its own layout, names and
// switches, and all are brought into one form here.

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <set>

#include <fmt/format.h>
#include <fnmatch.h>

#include "runtime/agent/sections.hpp"
#include "support/os/files.hpp"
#include "support/ranges.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"
#include "tools/mcp/catalog.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_mcp_file_bytes = std::size_t{4} << 20U;
constexpr std::size_t max_switches = 10'000;

using Names = std::vector<std::string>;
using Keys = std::initializer_list<std::string_view>;

// Editors take "a.b" for a key of that name, and for b inside a.
const Json& at(const Json& object, std::string_view path) {
  const std::size_t dot = path.find('.');
  return dot == std::string_view::npos || object.find(path) != nullptr
             ? object[path]
             : at(object[path.substr(0, dot)], path.substr(dot + 1));
}

Json first_of(const Json& object, Keys paths) {
  const auto* found = std::ranges::find_if(
      paths, [&](std::string_view path) { return !at(object, path).is_null(); });
  return found == paths.end() ? Json() : at(object, *found);
}

bool is_entry(const Json& value) {
  const Json way = first_of(value, {"command", "url", "httpUrl", "serverUrl"});
  return way.is_string() || way.is_array();
}

bool has_entries(const Json& object) {
  return std::ranges::any_of(object.members(), is_entry, &Json::Member::value);
}

Json servers_in(const Json& file) {
  for (const char* path : {"mcpServers", "servers", "mcp.servers", "context_servers", "mcp_servers",
                           "amp.mcpServers", "customizations.vscode.mcp.servers"}) {
    if (at(file, path).is_object() && !is_entry(at(file, path))) {
      return at(file, path);
    }
  }
  if (has_entries(file["mcp"])) {
    return file["mcp"];
  }
  return has_entries(file) ? file : Json();
}

// A switch that cannot be read is refused, since passing over it could leave something on.

std::optional<bool> flag_at(const Json& entry, std::string_view key) {
  const std::string word = fold_case(as_text(entry[key]));
  if (entry[key].is_null()) {
    return std::nullopt;
  }
  if (!is_among(word, {"true", "false", "1", "0"})) {
    throw bad_input(fmt::format("'{}' must be true or false", key));
  }
  return word == "true" || word == "1";
}

// Nothing if there is no such list.
std::optional<Names> names_at(const Json& object, Keys paths) {
  std::optional<Names> names;
  for (const std::string_view path : paths) {
    const Json& value = at(object, path);
    if (value.is_null()) {
      continue;
    }
    const Json::Array items = value.is_array() ? value.items() : Json::Array{value};
    if (!std::ranges::all_of(items, &Json::is_string) || items.size() > max_switches) {
      throw bad_input(fmt::format("'{}' must be a list of up to {} names", path, max_switches));
    }
    names = names.value_or(Names());
    std::ranges::transform(items, std::back_inserter(*names), &Json::text);
  }
  return names;
}

// What the file says outside its entries.
struct FileSwitches {
  std::optional<Names> servers_on;
  Names servers_off;
  Names tools_off;  // Each with the name of its server in front.
};

FileSwitches switches_of(const Json& file) {
  FileSwitches switches{
      names_at(file, {"mcp.allowed", "allowMCPServers"}),
      names_at(file, {"disabledMcpServers", "disabledMcpjsonServers", "mcp.excluded",
                      "excludeMCPServers"})
          .value_or(Names()),
      names_at(file, {"permissions.deny", "tools.exclude", "excludeTools", "amp.tools.disable"})
          .value_or(Names())};
  for (const char* key : {"tools", "permission"}) {
    for (const auto& [pattern, value] : file[key].members()) {
      if (value == Json(false) || value.text() == "deny") {
        switches.tools_off.push_back(pattern);
      }
    }
  }
  return switches;
}

// Adds the patterns for the rest of those names that start with `prefix` and match `pattern`.
void add_rests(Names& rests, const std::string& prefix, const std::string& pattern) {
  if (!pattern.starts_with('*') && !pattern.starts_with(prefix.substr(0, 1))) {
    return;
  }
  // At most, there is a star around each character of the prefix.
  const std::size_t longest = std::min(pattern.size(), (2 * prefix.size()) + 1);
  for (std::size_t cut = 1; cut <= longest; ++cut) {
    if (fnmatch(pattern.substr(0, cut).c_str(), prefix.c_str(), 0) == 0) {
      rests.push_back(pattern.substr(pattern[cut - 1] == '*' ? cut - 1 : cut));
    }
  }
}

// The patterns for the tools of `server` that patterns for all tools cover. Most clients write _
// for a name's odd characters, as we do.
Names within(const std::string& server, const Names& patterns) {
  Names own;
  const std::string plain = mcp_prefix(server);
  for (const std::string& name : std::set{server, plain.substr(0, plain.size() - 2)}) {
    for (const std::string& prefix :
         {"mcp__" + name + "__", "mcp_" + name + "_", name + "__", name + "_"}) {
      for (const std::string& pattern : patterns) {
        add_rests(own, prefix, pattern == "mcp__" + name ? "*" : pattern);
      }
    }
  }
  std::ranges::sort(own);
  own.erase(std::ranges::unique(own).begin(), own.end());
  return own;
}

Json as_list(const Names& names) {
  return map_to_vector(names, [](const std::string& name) { return Json(name); });
}

void add_tool_switches(Json& made, const std::string& name, const Json& entry,
                       const FileSwitches& file) {
  // A list of tables under `tools` describes them, and switches nothing.
  const bool is_plain_list =
      entry["tools"].is_array() && std::ranges::none_of(entry["tools"].items(), &Json::is_object);
  const std::optional<Names> on =
      names_at(entry, {"includeTools", "enabledTools", "enabled_tools", "allowedTools",
                       is_plain_list ? "tools" : "tools.include"});
  Names off = names_at(entry, {"disabledTools", "disabled_tools", "excludeTools", "tools.exclude"})
                  .value_or(Names());
  for (const auto& [tool, value] : entry["tools"].members()) {
    if (value == Json(false) || value["enabled"] == Json(false)) {
      off.push_back(tool);
    }
  }
  std::ranges::copy(within(name, file.tools_off), std::back_inserter(off));
  if (on && on->empty()) {
    off.emplace_back("*");
  }
  made.set("switched_on", as_list(on.value_or(Names())));
  made.set("switched_off", as_list(off));
}

// OpenCode writes {env:NAME} for ${env:NAME}, and VS Code and Cursor write ${userHome}.
Json with_references(const Json& value) {
  if (value.is_string()) {
    const std::string text = replace_all(value.text(), "${userHome}", "${HOME}");
    return replace_all(replace_all(text, "${env:", "{env:"), "{env:", "${env:");
  }
  if (value.is_array()) {
    return map_to_vector(value.items(), with_references);
  }
  Json::Object members;
  for (const auto& [key, inner] : value.members()) {
    members.push_back({key, with_references(inner)});
  }
  return value.is_object() ? Json(std::move(members)) : value;
}

// Codex names the variables that hold values, where others write ${NAME}.
void add_named_values(Json& made, const Json& entry) {
  const auto add = [&](const char* key, const std::string& name, const std::string& value) {
    if (Json pairs = made[key]; pairs.is_null() || pairs.is_object()) {
      pairs.set(name, value);
      made.set(key, std::move(pairs));
    }
  };
  if (const std::string& variable = entry["bearer_token_env_var"].text(); !variable.empty()) {
    add("headers", "Authorization", "Bearer ${" + variable + "}");
  }
  for (const auto& [header, variable] : entry["env_http_headers"].members()) {
    add("headers", header, "${" + variable.text() + "}");
  }
  for (const Json& variable : entry["env_vars"].items()) {
    if (variable.is_string()) {
      add("env", variable.text(), "${" + variable.text() + "}");
    }
  }
}

Json in_our_form(const std::string& name, const Json& entry, const FileSwitches& file) {
  Json made = Json::Object{{"command", first_of(entry, {"command.path", "command"})},
                           {"args", first_of(entry, {"command.args", "args"})},
                           {"env", first_of(entry, {"command.env", "env", "environment"})},
                           {"cwd", entry["cwd"]},
                           {"url", first_of(entry, {"httpUrl", "url", "serverUrl"})},
                           {"headers", first_of(entry, {"headers", "http_headers"})},
                           {"type", first_of(entry, {"type", "transportType"})}};
  if (const Json::Array& words = entry["command"].items();
      !words.empty() && made["args"].is_null()) {
    made.set("command", words[0]);
    made.set("args", Json::Array(words.begin() + 1, words.end()));
  }
  made = with_references(made);
  add_named_values(made, entry);
  add_tool_switches(made, name, entry, file);
  made.set("disabled", flag_at(entry, "disabled") == true || flag_at(entry, "enabled") == false ||
                           flag_at(entry, "isActive") == false ||
                           is_among(name, file.servers_off) ||
                           (file.servers_on && !is_among(name, *file.servers_on)));
  return made;
}

Json entries_in(const Json& file, const std::string& path) {
  const Json servers = servers_in(file);
  std::string place = path;
  try {
    const FileSwitches switches = switches_of(file);
    Json::Object entries;
    for (const auto& [name, entry] : servers.members()) {
      // Text among the entries is a note or a $schema.
      if (!entry.is_string()) {
        place = fmt::format("'{}' in {}", name, path);
        entries.push_back({name, in_our_form(name, entry, switches)});
      }
    }
    return servers.is_object() ? Json(std::move(entries)) : Json();
  } catch (const Error& error) {
    throw error.reworded(fmt::format("{}: {}", place, error.what()));
  }
}

}  // namespace

Json read_entries(const std::string& path) {
  // The path may have come in a bundle. Reading a pipe, a device or a file under /proc, whose size
  // is 0, might never end.
  std::error_code failure;
  if (std::filesystem::file_size(path, failure) == 0 || failure) {
    const bool is_special = failure == std::errc::not_supported;
    const std::string why = is_special ? "it is not a regular file" : failure.message();
    throw bad_input(fmt::format("cannot read {}: {}", path, failure ? why : "it is empty"));
  }
  const std::string text = saved_text(read_file(path, max_mcp_file_bytes), path);
  if (trim(text).starts_with('{') || trim(text).starts_with('/') || path.ends_with(".json")) {
    return entries_in(saved_settings(text, path), path);
  }
  const Json file = read_toml(path)->root;
  return file["mcp_servers"].is_object() ? entries_in(file, path) : file["mcp"];
}

}  // namespace perdure
