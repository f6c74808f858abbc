#pragma once

// An agent may have more tools than a request should carry. The others are deferred: the model
// finds them with one tool and calls them through another, so a request's tools never change.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/tool.hpp"

namespace perdure {

inline constexpr std::string_view search_tool = "search_tools";
inline constexpr std::string_view relay_tool = "call_tool";

inline constexpr std::size_t max_request_tools = 128;  // The most that OpenAI takes.
inline constexpr std::size_t max_agent_tools = 10'000;

struct ToolSearchSettings {
  std::size_t tokens =
      0;  // What a request's tools may take before any is deferred; 0 for any size.
  std::vector<std::string> always;  // Patterns for fnmatch, of the tools that are never deferred.
  bool operator==(const ToolSearchSettings&) const = default;
};

// What requests carry in place of all of an agent's tools. It is empty while none is deferred.
struct ToolOffer {
  std::vector<Tool> tools;  // They only describe, so all have the kind `runtime`.
  std::string overview;     // Of the deferred tools, for the system message.
  bool operator==(const ToolOffer&) const = default;
};

}  // namespace perdure
