#include "tools/mcp/names.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "support/ascii.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_name = 64;
constexpr std::size_t hash_length = 8;
constexpr std::size_t longest_cut_prefix = 24;

std::string plain(std::string_view name) {
  std::string text(name);
  std::ranges::replace_if(text, [](char c) { return !is_alphanumeric(c) && c != '-'; }, '_');
  return text;
}

}  // namespace

std::string mcp_prefix(std::string_view server) { return plain(server) + "__"; }

std::string mcp_tool_name(std::string_view server, std::string_view tool) {
  std::string name = mcp_prefix(server) + plain(tool);
  if (name.size() <= longest_name && plain(tool) == tool) {
    return name;
  }
  // The tool's name tells the model more than the end of the server's.
  name = mcp_prefix(server.substr(0, longest_cut_prefix)) + plain(tool);
  return fmt::format("{}_{}", name.substr(0, longest_name - hash_length - 1),
                     digest(fmt::format("{}\n{}", server, tool)).substr(0, hash_length));
}

}  // namespace perdure
