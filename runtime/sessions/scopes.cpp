#include "runtime/sessions/scopes.hpp"

#include <fmt/core.h>

#include "state/template.hpp"
#include "support/error_codes.hpp"

namespace perdure {

Variables scope_values_for(const Agent& agent, const Variables& given) {
  Variables known = agent.memory.defaults;
  assign(known, given);
  for (const std::string& scope : scope_templates(agent.memory)) {
    for (const std::string& name : placeholders(scope)) {
      if (find_variable(known, name) == nullptr) {
        throw bad_input(
            fmt::format("the scope {1} needs a value for '{0}' from you, or one under [variables]",
                        name, scope),
            ErrorCode::missing_variable, {{"variable", name}});
      }
    }
    if (const Refusal refusal = check_scope(expand_scope(scope, known))) {
      throw bad_input(*refusal);
    }
  }
  for (const Subagent& subagent : agent.subagents) {
    static_cast<void>(scope_values_for(subagent.definition.agent, known));
  }
  Variables values;
  for (const std::string& name : scope_placeholders(agent)) {
    if (const Variable* variable = find_variable(known, name)) {
      assign(values, {{name, variable->value}});
    }
  }
  return values;
}

}  // namespace perdure
