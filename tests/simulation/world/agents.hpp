#pragma once

// The agent files of simulations.

#include <string>

#include "runtime/agent/agent_file.hpp"

namespace perdure::sim {

// The [model] of a simulated agent. Its server is never contacted.
inline constexpr const char* scripted_model = R"(
[context]
summarizer = "extract"
[model]
provider = "openai-chat"
name = "scripted"
base_url = "http://model.invalid/v1"
)";

// A [tools.NAME] that takes any arguments, with further `keys`. Its command is never run.
[[nodiscard]] std::string scripted_tool(const std::string& name, const std::string& keys = "");

// Writes NAME.toml beside the other agents, and returns its path.
std::string write_agent(const std::string& name, const std::string& toml);

[[nodiscard]] Definition parse_agent(const std::string& toml);

}  // namespace perdure::sim
