// A step's `sleep` and `wait_for`, which are calls of the two tools that wait.

#include <fmt/format.h>

#include "runtime/agent/sections.hpp"
#include "state/definition/template.hpp"
#include "state/definition/waits.hpp"

namespace perdure {

bool read_wait(const Table& table, const Agent& agent, Step& step) {
  const bool sleeps = table.has("sleep");
  if (!sleeps && !table.has("wait_for")) {
    return false;
  }
  const char* key = sleeps ? "sleep" : "wait_for";
  if (table.has("tool") || table.has("arguments") || (sleeps && table.has("wait_for"))) {
    throw table.error(key, fmt::format("step '{}' can have only one of 'tool' with 'arguments', "
                                       "'sleep' and 'wait_for'",
                                       step.id));
  }
  step.tool = sleeps ? sleep_tool : event_tool;
  if (!is_wait_tool(find_callable(agent, step.tool))) {
    throw table.error(
        key, fmt::format("'{}' needs the name '{}' for itself; rename that tool", key, step.tool));
  }
  const Json& value = table.value(key);
  table.at_line(key, [&] { check_template(value.text()); });
  if (!sleeps) {
    table.throw_if_refused(key, check_event_name(table.text(key)));
  } else if (placeholders(value.text()).empty()) {
    static_cast<void>(table.duration(key, 0));
  }
  step.arguments = serialize(Json::Object{{sleeps ? "seconds" : "name", value}});
  return true;
}

}  // namespace perdure
