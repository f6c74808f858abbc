#include "runtime/sessions/past_calls.hpp"

#include <algorithm>
#include <deque>
#include <set>
#include <string>

namespace perdure {
namespace {

std::set<std::string> newly_keyed(const Agent& before, const Agent& agent) {
  std::set<std::string> names;
  for (const Tool& tool : agent.tools) {
    const Tool* old = find_tool(before, tool.name);
    if (!tool.key.empty() &&
        (old == nullptr || old->key != tool.key || old->effect != tool.effect)) {
      names.insert(tool.name);
    }
  }
  return names;
}

}  // namespace

void for_each_success(const Log& log, const std::function<void(const Call&, Seq)>& visit) {
  Session past;
  const auto take = [&](const Event& event) {
    if (const auto* finished = std::get_if<CallFinished>(&event)) {
      const Call* call = find_call(past, finished->call);
      if (call != nullptr && finished->outcome == Outcome::succeeded) {
        visit(*call, past.seq + 1);
      }
    } else if (const auto* settled = std::get_if<Settled>(&event)) {
      if (const Unknown* call = find_unknown(past, settled->call);
          call != nullptr && settled->happened) {
        visit({.id = call->call,
               .tool = call->tool,
               .arguments = call->arguments,
               .step = call->step,
               .effect = Effect::once},
              call->since);
      }
    }
  };
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    take(entry.event);
    apply_without_messages(past, entry);
    return true;
  });
  std::ranges::for_each(inbox_events(log), take);
}

Log stored_past(const Journal& journal) {
  const std::optional<Ancestry>& fork = journal.ancestry();
  return fork ? Log{&journal.store(), fork->parent, {.seq = fork->forked_at}}
              : open_log(journal.store(), journal.id()).value();
}

std::vector<KeyedEffect> rekeyed_effects(const Journal& journal, const Agent& agent) {
  const Session& session = journal.session();
  const std::set<std::string> tools = newly_keyed(session.agent, agent);
  if (tools.empty() || session.counters.calls == 0) {
    return {};
  }
  std::deque<KeyedEffect> latest;
  const auto note = [&](const Call& call, Seq ref) {
    const auto key = tools.contains(call.tool) ? declared_key(agent, call) : std::nullopt;
    const bool is_told = call.step.empty() && session.window.excluded.empty();
    if (key) {
      latest.push_back({*key, ref, is_told ? ref : 0});
    }
    if (latest.size() > remembered_keys) {
      latest.pop_front();
    }
  };
  for_each_success(stored_past(journal), note);
  return {latest.begin(), latest.end()};
}

}  // namespace perdure
