#pragma once

// Reads MCP servers in the form that other clients use. The agent file's reader calls it, and so
// does secrets_of, to find values that were not stored.

#include <string>
#include <vector>

#include "support/json.hpp"
#include "support/net/http.hpp"

namespace perdure {

struct McpEntry {
  std::vector<std::string> words;
  std::string cwd;
  std::string url;
  std::vector<Header> env;
  std::vector<Header> headers;
};

// The entries in a JSON file or an agent file, by their names. Throws bad input, also for anything
// but a small regular file.
[[nodiscard]] Json read_entries(const std::string& path);

// Ignores keys that it does not know. Throws bad input that names no place, and repeats no value.
[[nodiscard]] McpEntry read_entry(const Json& entry);

}  // namespace perdure
