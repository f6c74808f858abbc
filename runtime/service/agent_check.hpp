#pragma once

// Tries an agent file without starting its session: it runs none of the agent's tools, and stores
// nothing.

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
// server list its tools. The requester's store need not exist. If `thorough`, each model that may
// drive the session also has to stream a reply, call tools and go on after a fold.
[[nodiscard]] std::vector<CheckFinding> check_agent(const Requester& who, const Settings& settings,
                                                    bool thorough = false);

}  // namespace perdure
