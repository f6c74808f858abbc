#pragma once

// Tries an agent file without starting a session: it runs no tool, and stores nothing.

#include <string>
#include <vector>

#include "runtime/service/types/requester.hpp"

namespace perdure {

struct CheckFinding {
  std::string what;
  bool ok = false;
  std::string detail;
};
BOOST_DESCRIBE_STRUCT(CheckFinding, (), (what, ok, detail))

// Asks each of its models one short question with the agent's tools on offer, and has each MCP
// server list its tools. The requester's store need not exist.
[[nodiscard]] std::vector<CheckFinding> check_agent(const Requester& who, const Settings& settings);

}  // namespace perdure
