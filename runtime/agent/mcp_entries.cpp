#include "runtime/agent/mcp_entries.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "runtime/agent/placeholders.hpp"
#include "runtime/agent/table.hpp"
#include "support/ascii.hpp"
#include "support/os/files.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"
#include "tools/mcp/references.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_file_bytes = std::size_t{4} << 20U;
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
  const bool http = type == "http" || type == "streamable-http" || type == "streamableHttp";
  if (!type.empty() && (remote ? !http : type != "stdio")) {
    throw bad_input("'type' is 'stdio' with a 'command', and 'http' with a 'url'");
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
  const std::string text = saved_text(read_file(path, max_file_bytes), path);
  if (!trim(text).starts_with('{') && !path.ends_with(".json")) {
    return read_toml(path)->root["mcp"];
  }
  const Json file = saved_json(text, path);
  return file[file.find("mcpServers") != nullptr ? "mcpServers" : "servers"];
}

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

}  // namespace perdure
