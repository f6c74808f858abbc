#include "world/agents.hpp"

#include <fstream>

#include "runtime/context/policy.hpp"
#include "world/world.hpp"

namespace perdure::sim {

std::string scripted_tool(const std::string& name, const std::string& keys) {
  return "\n[tools." + name + "]\ncommand = ['true']\nenv = ['" + secret_name + "']\n" + keys +
         "\n";
}

std::string write_agent(const std::string& name, const std::string& toml) {
  const std::string path = simulations_directory() + "/" + name + ".toml";
  std::ofstream(path) << toml;
  return path;
}

Definition parse_agent(const std::string& toml) {
  return read_agent_file(write_agent("agent", toml), {}, {}, policy_names());
}

}  // namespace perdure::sim
