#pragma once

// Reads an agent file into the Definition that a session stores. These functions block on the file
// system, keep no state, and throw bad input.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "state/definition/agent.hpp"
#include "state/definition/plan.hpp"
#include "state/definition/variables.hpp"
#include "support/error.hpp"

namespace perdure {

// --model, --base-url and --api-key-env. Empty for no change.
struct ModelOverride {
  std::string name;
  std::string base_url;
  std::string api_key_env;
  bool operator==(const ModelOverride&) const = default;
};

// The functions of the program that runs an agent, which its steps may name. Nothing if that
// program is yet to come: a step's unknown tool is then taken for one.
using ProgramTools = std::optional<std::vector<Tool>>;

// Reads the file and the scripts and templates that it names. Whatever can be found wrong before a
// run, such as a placeholder that neither `known` nor a step fills, is bad input that names a line.
[[nodiscard]] Definition read_agent_file(const std::string& path, const ModelOverride& model,
                                         const Variables& known,
                                         const std::vector<std::string>& modes,
                                         const ProgramTools& functions = std::vector<Tool>());

// Stand-ins for the functions that the file says a program will bring. They take any arguments.
[[nodiscard]] std::vector<Tool> declared_functions(const std::string& path);

// For the commands on notes, whose file need have nothing but the sections on memory.
[[nodiscard]] Agent read_memory_file(const std::string& path, const Variables& known,
                                     const std::vector<std::string>& modes);

// Whether none of its tools has an effect.
[[nodiscard]] bool only_reads(const Agent& agent);

// A subagent starts with those of its parent's variables that its templates name.
void inherit_variables(Definition& child, const Variables& variables);

// Turns a replayed or absent model into a live one, given both a name and a URL.
void override_model(Agent& agent, const ModelOverride& model);

// Refuses an agent in which a model without prices could run under a limit on cost: its own, its
// parent's, or that of a subagent which borrows the model.
[[nodiscard]] Refusal check_prices(const Agent& agent, bool is_under_limit = false);

}  // namespace perdure
