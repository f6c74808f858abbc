// [[schedules]] and [notify].

#include "runtime/agent/cron.hpp"
#include "runtime/agent/sections.hpp"
#include "state/definition/variables.hpp"
#include "support/secret_rule.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_schedules = 100;

Schedule read_schedule(const Table& table, const Definition& definition) {
  table.allow({"cron", "timezone", "task", "variables", "catch_up", "overlap"});
  Schedule schedule{.cron = table.required_text("cron"),
                    .timezone = table.text("timezone", "UTC"),
                    .task = table.literal("task"),
                    .catch_up = table.duration("catch_up", 0),
                    .may_overlap = table.one_of("overlap", {"skip", "allow"}, "skip") == "allow"};
  table.at_line("timezone", [&] { return TimeZone(schedule.timezone); });
  table.at_line("cron", [&] { return Cron(schedule.cron, schedule.timezone); });
  if (trim(schedule.task).empty() && definition.steps.empty() && !definition.agent.is_program) {
    throw table.error("task", "the agent has no steps, so a schedule needs a 'task'");
  }
  const Table variables = table.table("variables");
  for (const std::string& name : variables.keys()) {
    const Variable variable{name, serialize(variables.value(name))};
    variables.throw_if_refused(name, check_assignment(schedule.variables, {variable}));
    schedule.variables.push_back(variable);
  }
  return schedule;
}

}  // namespace

std::vector<Schedule> read_schedules(const Table& root, const Definition& definition) {
  std::vector<Schedule> schedules;
  for (const Table& table : root.tables("schedules")) {
    if (schedules.size() == max_schedules) {
      throw table.error("cron", "an agent has at most 100 schedules");
    }
    schedules.push_back(read_schedule(table, definition));
  }
  return schedules;
}

Notify read_notify(const Table& table) {
  if (!table.exists()) {
    return {};
  }
  table.allow({"url", "on", "secret_env"});
  static_cast<void>(table.required_text("url"));
  const std::vector<std::string> statuses = {"waiting", "failed", "done"};
  Notify notify{.url = table.literal("url"), .secret_env = table.required_text("secret_env")};
  table.throw_if_refused("url", check_url(notify.url), "'url': ");
  if (!written_passwords(notify.url).empty()) {
    throw table.error("url", "'url' is stored, so it cannot hold a secret; check the signature");
  }
  check_variable_name(table, "secret_env", notify.secret_env);
  if (notify.secret_env.starts_with("whsec_")) {
    throw table.error("secret_env",
                      "'secret_env' takes the name of an environment variable, never a value");
  }
  for (const std::string& status : table.has("on") ? table.texts("on") : statuses) {
    notify.on.push_back(statuses[table.index_among("on", status, statuses)]);
  }
  return notify;
}

}  // namespace perdure
