#include "state/definition/waits.hpp"

#include <algorithm>
#include <string>

#include <fmt/format.h>

#include "support/text.hpp"

namespace perdure {

const std::vector<Tool>& wait_tools() {
  static const std::vector<Tool> tools = {
      {.name = std::string(sleep_tool),
       .description = "Do nothing for this many seconds, and then go on.",
       .parameters =
           R"({"type":"object","properties":{"seconds":{"type":"number"}},"required":["seconds"]})",
       .kind = ToolKind::runtime,
       .effect = Effect::none},
      {.name = std::string(event_tool),
       .description = "Wait until the event of this name is sent from outside, and get its value. "
                      "Give up after `seconds`.",
       .parameters = R"({"type":"object","properties":{"name":{"type":"string"},)"
                     R"("seconds":{"type":"number"}},"required":["name"]})",
       .kind = ToolKind::runtime,
       .effect = Effect::none}};
  return tools;
}

bool is_wait_tool(const Tool* tool) {
  return tool != nullptr && tool->kind == ToolKind::runtime &&
         (tool->name == sleep_tool || tool->name == event_tool);
}

const Tool* find_callable(const Agent& agent, std::string_view name) {
  if (const Tool* own = find_tool(agent, name)) {
    return own;
  }
  const auto found = std::ranges::find(wait_tools(), name, &Tool::name);
  return found == wait_tools().end() ? nullptr : &*found;
}

Refusal check_event_name(std::string_view name) {
  constexpr std::size_t most_bytes = 200;
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  if (name.empty() || name.size() > most_bytes || trim(name) != name || !is_utf8(name) ||
      std::ranges::any_of(name, is_control)) {
    return fmt::format(
        "an event's name is one line of 1 to {} bytes, with no space at its start or end",
        most_bytes);
  }
  return {};
}

}  // namespace perdure
