#include "tools/tool_runner.hpp"

#include <fmt/format.h>

#include "support/json.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {

Refusal check_key(const Tool& tool) {
  const Json schema = parse_stored_json(tool.parameters);
  const std::vector<std::string> parameters =
      map_to_vector(schema["properties"].members(), &Json::Member::key);
  for (const std::string& name : tool.key) {
    if (!parameters.empty() && !is_among(name, parameters)) {
      return fmt::format("the key '{}' is not a parameter of {}{}", name,
                         tool.kind == ToolKind::mcp ? tool.remote_name : tool.name,
                         did_you_mean(name, parameters));
    }
  }
  return std::nullopt;
}

}  // namespace perdure
