#include "runtime/host/scheduler.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "checkpoints/keys.hpp"
#include "runtime/agent/cron.hpp"
#include "runtime/sessions/starting.hpp"
#include "runtime/sessions/workspace.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "tools/external_tool.hpp"

namespace perdure {
namespace {

// An edit of an agent file, or a jump of the clock, is noticed within this time.
constexpr Milliseconds longest_sleep = 10'000;
constexpr Milliseconds retry_delay = 1000;
// A mark that is further ahead is from a clock that was wrong, and must not hold up every firing.
constexpr Milliseconds most_skew = 86'400'000;

// A schedule is known by its agent and its times. An edit of its task, which workers may see at
// different moments, does not make it another.
std::string key_of_schedule(const Definition& definition, std::size_t index) {
  const Schedule& schedule = definition.schedules[index];
  const auto twins = std::count_if(
      definition.schedules.begin(),
      definition.schedules.begin() + static_cast<std::ptrdiff_t>(index), [&](const Schedule& it) {
        return it.cron == schedule.cron && it.timezone == schedule.timezone;
      });
  const Json name = Json::Array{definition.agent.name, schedule.cron, schedule.timezone, twins};
  return "cron/" + digest(serialize(name)).substr(0, 24);
}

std::string key_of_functions(const std::string& agent) {
  return "cron/functions/" + digest(agent).substr(0, 24);
}

struct Marks {
  std::string salt;
  std::vector<std::string> keys;
  Milliseconds time = 0;  // Of the latest, as is the next.
  std::string session;
};

// Each mark has a key of its own, so that a slow writer cannot take a later one back.
Marks read_marks(Store& store, const std::string& key) {
  Marks marks;
  for (const IndexRow& row : store.read_index({under(key)})) {
    if (row.key == key) {
      marks.salt = row.value;
    } else {
      marks.keys.push_back(row.key);
      marks.time = static_cast<Milliseconds>(number_after(key, row.key));
      marks.session = row.value;
    }
  }
  return marks;
}

std::vector<IndexChange> moved_mark(const Marks& marks, const std::string& key, Milliseconds time) {
  std::vector<IndexChange> changes;
  changes.reserve(marks.keys.size() + 1);
  for (const std::string& old : marks.keys) {
    changes.push_back({old});
  }
  changes.push_back({key + number_bytes(time), marks.session});
  return changes;
}

// A schedule that the store has not seen before has missed nothing.
Marks marks_at(Store& store, const std::string& key, Milliseconds now) {
  Marks marks = read_marks(store, key);
  if (marks.keys.empty() || marks.salt.empty()) {
    store.write_index({{key, random_name(6)}, {key + number_bytes(now), ""}},
                      marks.salt.empty() ? key : "");
  } else if (marks.time > now + most_skew) {
    store.write_index(moved_mark(marks, key, now));
  } else {
    return marks;
  }
  return read_marks(store, key);
}

// "nightly-20270102T010000Z-k3v9xq"
std::string id_of_firing(const std::string& agent, Milliseconds time, const std::string& salt) {
  std::string name = agent.empty() ? "_" : agent.substr(0, 64);
  std::ranges::replace_if(name, [](char c) { return !is_alphanumeric(c) && c != '-'; }, '_');
  if (name.starts_with('-')) {
    name[0] = '_';
  }
  std::string moment = format_time(time);
  std::erase_if(moment, [](char c) { return c == '-' || c == ':'; });
  return fmt::format("{}-{}-{}", name, moment, salt);
}

// One that waits for a person or an event may do so for days, and holds up no later firing.
bool is_under_way(Store& store, const std::string& id) {
  bool goes_on = false;
  static_cast<void>(damage_in([&] {
    if (const std::optional<Log> log = id.empty() ? std::nullopt : open_log(store, id)) {
      const Session session = current_state(*log);
      goes_on = !session.lifecycle.moved &&
                (is_runnable(session) || status_of(session) == Status::sleeping);
    }
  }));
  return goes_on;
}

Refusal reason_to_skip(Store& store, const Schedule& schedule, const Marks& marks,
                       Milliseconds lateness) {
  if (schedule.catch_up > 0 && lateness > schedule.catch_up) {
    return "it is " + format_duration(lateness) + " late";
  }
  if (!schedule.may_overlap && is_under_way(store, marks.session)) {
    return "session " + marks.session + " is still under way";
  }
  return std::nullopt;
}

}  // namespace

IndexChange functions_mark(const std::string& agent, const Caller& functions) {
  IndexChange mark{key_of_functions(agent)};
  if (brings_functions(functions)) {
    mark.value = "";
  }
  return mark;
}

Input firing_input(const Agent& agent, const Schedule& schedule, Milliseconds time) {
  Input input;
  if (agent.is_program) {
    input.definition.emplace().agent = agent;
  } else {
    input.agent_file = agent.source;
  }
  assign(input.variables,
         {{"scheduled_at", serialize(Cron(schedule.cron, schedule.timezone).local_time(time))}});
  if (const bool has_task = !trim(schedule.task).empty(); has_task && agent.model) {
    input.message = schedule.task;
  } else if (has_task) {
    assign(input.variables, {{"task", serialize(schedule.task)}});
  }
  assign(input.variables, schedule.variables);
  throw_if_refused(check_user(user_in(input.variables)));
  return input;
}

std::string last_firing(Store& store, const Definition& definition, std::size_t index) {
  return read_marks(store, key_of_schedule(definition, index)).session;
}

class Scheduler::Timetable {
 public:
  struct Outcome {
    bool has_queued = false;
    Milliseconds next = 0;  // When to look again.
  };

  Timetable(const OpenStore& storage, std::shared_ptr<const ServedAgents> agents)
      : storage_(&storage), agents_(std::move(agents)) {}

  Outcome fire_what_is_due(const std::stop_token& stop) {
    Outcome outcome{.next = wall_clock() + longest_sleep};
    for (const std::shared_ptr<const Definition>& definition : agents_->definitions()) {
      for (std::size_t at = 0; at < definition->schedules.size() && !stop.stop_requested(); ++at) {
        const std::string key = key_of_schedule(*definition, at);
        try {
          look_at(key, definition->agent, definition->schedules[at], outcome, stop);
        } catch (const std::exception& error) {
          report(key, definition->agent.name, error);
          outcome.next = std::min(outcome.next, wall_clock() + retry_delay);
        }
      }
    }
    return outcome;
  }

 private:
  struct Watch {
    Milliseconds seen_at = INT64_MAX;  // It had no firing left up to then.
    std::string trouble;
  };

  void look_at(const std::string& key, const Agent& agent, const Schedule& schedule,
               Outcome& outcome, const std::stop_token& stop) {
    const Cron cron(schedule.cron, schedule.timezone);
    const Milliseconds now = wall_clock();
    if (const Milliseconds seen = watches_[key].seen_at;
        now < seen || cron.next_after(seen) <= now) {
      const Marks marks = marks_at(*storage_->store, key, now);
      if (const std::optional<Milliseconds> time = cron.latest_between(marks.time, now)) {
        outcome.has_queued = fire(key, marks, agent, schedule, *time, stop) || outcome.has_queued;
      }
    }
    watches_[key] = {now};
    outcome.next = std::min(outcome.next, cron.next_after(now));
  }

  // Those who fire at the same time ask for the same id, so one of them owns it. The mark is read
  // again under that ownership, since the session may have come and gone meanwhile.
  bool fire(const std::string& key, const Marks& marks, const Agent& agent,
            const Schedule& schedule, Milliseconds time, const std::stop_token& stop) {
    Store& store = *storage_->store;
    const std::string mark = key + number_bytes(time);
    const std::string id = id_of_firing(agent.name, time, marks.salt);
    if (store.head(id)) {  // Another process has just fired, or the clock was set far back.
      store.write_index(moved_mark(marks, key, time), mark);
      return false;
    }
    const std::shared_ptr<const Caller> functions = agents_->functions_of(agent.name);
    if (!functions && !agent.is_program &&
        !store.read_index({only(key_of_functions(agent.name))}).empty()) {
      log_warning(fmt::format("{} leaves its firing of {} to a worker that has its functions",
                              agent.name, format_time(time)));
      return false;
    }
    if (const Refusal reason = reason_to_skip(store, schedule, marks, wall_clock() - time)) {
      if (store.write_index(moved_mark(marks, key, time), mark)) {
        log_warning(
            fmt::format("{} skips its firing of {}: {}", agent.name, format_time(time), *reason));
      }
      return false;
    }
    Input input = firing_input(agent, schedule, time);
    input.id = id;
    input.functions = functions;
    Journal journal = begin_session(*storage_, std::move(input));
    Marks present = read_marks(store, key);
    if (present.time >= time) {
      return false;
    }
    present.session = id;
    journal.add_index_rows(moved_mark(present, key, time));
    detach_for_any_machine(*storage_, std::move(journal), stop);
    return true;
  }

  // Another process that is firing at this moment is no trouble.
  void report(const std::string& key, const std::string& agent, const std::exception& error) {
    const auto* known = dynamic_cast<const Error*>(&error);
    if ((known == nullptr || known->kind() != Error::Kind::owned) &&
        std::exchange(watches_[key].trouble, error.what()) != error.what()) {
      log_warning(fmt::format("a schedule of {} cannot fire yet: {}", agent, error.what()));
    }
  }

  const OpenStore* storage_;
  std::shared_ptr<const ServedAgents> agents_;
  std::map<std::string, Watch> watches_;  // By key.
};

Scheduler::Scheduler(Host& host, std::shared_ptr<const ServedAgents> agents,
                     std::function<void()> on_queued)
    : host_(&host),
      timetable_(std::make_shared<Timetable>(*host.storage, std::move(agents))),
      on_queued_(std::move(on_queued)) {
  look();
}

void Scheduler::look() {
  pending_ = host_->pool.run(
      [timetable = timetable_](const std::stop_token& stop) {
        return timetable->fire_what_is_due(stop);
      },
      [this](std::future<Timetable::Outcome> found) {
        pending_ = host_->loop.after(longest_sleep, [this] { look(); });  // In case this throws.
        const Timetable::Outcome outcome = found.get();
        pending_ = host_->loop.after(
            std::clamp<Milliseconds>(outcome.next - wall_clock(), 1, longest_sleep),
            [this] { look(); });
        if (outcome.has_queued) {
          on_queued_();
        }
      });
}

}  // namespace perdure
