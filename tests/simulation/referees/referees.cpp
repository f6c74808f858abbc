#include "referees/referees.hpp"

#include <algorithm>

#include "checkpoints/family.hpp"
#include "referees/chronicle.hpp"
#include "world/script.hpp"

namespace perdure::sim {

std::string task_of(const Referee& referee) {
  if (const Variable* order = find_variable(referee.stored().work.variables, "order")) {
    return parse_stored_json(order->value).text();
  }
  for (const Entry& entry : referee.entries()) {
    if (const auto* added = std::get_if<MessageAdded>(&entry.event)) {
      return added->text;
    }
    if (const auto* queued = std::get_if<Queued>(&entry.event)) {
      return queued->message.text;
    }
  }
  return {};
}

Referee& Referees::of(const std::string& id) {
  const auto [found, is_new] = referees_.try_emplace(id, effects, thorough);
  if (is_new && is_child(id)) {
    found->second.waits.root = &of(root_of(id)).waits;
  }
  return found->second;
}

// A subagent counts while each session above it waits for it.
bool Referees::is_owed_a_waking(const std::string& id) const {
  const auto found = referees_.find(id);
  if (found == referees_.end()) {
    return false;
  }
  const Session& stored = found->second.stored();
  const Status status = stored.lifecycle.run_state.status;
  return (status == Status::waiting || status == Status::sleeping) &&
         (found->second.waits.is_owed_a_waking(stored) ||
          std::ranges::any_of(stored.calls.open, [&](const Call& call) {
            return awaits_subagent(call) && is_owed_a_waking(id + ':' + call.id);
          }));
}

std::string Referees::home_of(const std::string& id) const {
  const auto home = homes_.find(root_of(id));
  return home == homes_.end() ? "" : home->second;
}

std::string Referees::family_of(const std::string& id) const { return families_.at(root_of(id)); }

void Referees::committed(Store& store, const std::string& place, const Write& write,
                         const Referee::OnEntry& on_entry) {
  const std::string& id = write.owner->session;
  const std::optional<Ancestry>& ancestry = write.commit->ancestry;
  Referee& referee = of(id);
  const bool is_new = referee.entries().empty();
  if (write.commit->summary.empty() || (!is_new && home_of(id) != place)) {
    return;
  }
  const Log log = open_log(store, id).value();
  referee.agent_may_change = referee.agent_may_change || agents_may_change || is_child(id);
  if (ancestry) {
    referee.inherit(log, of(ancestry->parent));
  } else {
    referee.committed(log, on_entry);
  }
  if (is_new && is_child(id)) {
    happened("subagent begun", id);
  } else if (is_new) {
    roots_.push_back(id);
    homes_[id] = place;
    // Sessions with one task come from one client, whose retries must repeat nothing.
    families_[id] = ancestry ? family_of(ancestry->parent) : task_of(referee);
  }
}

void Referees::arrived(Store& store, const std::string& place, const std::string& root) {
  homes_.at(root) = place;
  for (auto& [id, referee] : referees_) {
    if (root_of(id) != root || referee.entries().empty()) {
      continue;
    }
    const std::optional<Log> log = open_log(store, id);
    require(log.has_value(), "5. a session arrives with its subagents", id);
    referee.committed(*log);
    referee.audit(*log, 0);
    referee.check_files();
    if (is_child(id)) {
      count_one("import of a subagent");
    }
  }
}

void Referees::deleted(const std::string& root) {
  homes_.erase(root);
  std::erase(roots_, root);
}

void Referees::started(const std::string& place, const Tool& tool, const Invocation& invocation) {
  Referee& referee = of(invocation.session);
  referee.calls.started(referee.stored(), tool, invocation);
  judge_effect(place, tool, invocation);
}

void Referees::handed_out(const std::vector<Invocation>& calls) {
  for (const Invocation& call : calls) {
    require(of(call.session).calls.has_made(call.call),
            "1. a call is durable before it is handed out", call.call);
    judge_effect(home_of(call.session), {.name = client_tool, .effect = Effect::once}, call, calls);
  }
}

bool Referees::has_had_effect(const std::string& task) const {
  return std::ranges::any_of(effects.truths(), [&](const auto& known) {
    const Truth& truth = known.second;
    return truth.is_once && truth.acts > 0 && family_of(truth.session) == task;
  });
}

void Referees::judge_effect(const std::string& place, const Tool& tool,
                            const Invocation& invocation, const std::vector<Invocation>& together) {
  using enum EffectReferee::Kinship;
  const auto kinship = [&](const std::string& call, const Truth& truth) {
    if (family_of(truth.session) != family_of(invocation.session) ||
        std::ranges::count(together, call, &Invocation::call) > 0) {
      return stranger;
    }
    return of(root_of(invocation.session)).calls.has_made(root_call(call, truth)) ? own_past
                                                                                  : other_branch;
  };
  const auto can_be_settled = [&](const std::string& call, const Truth& truth) {
    const Session& root = of(root_of(truth.session)).stored();
    const std::string top = root_call(call, truth);
    return home_of(truth.session) == place &&
           (find_call(root, top) != nullptr || find_in_doubt(root, top) != nullptr);
  };
  const Call* call = find_call(of(invocation.session).stored(), invocation.call);
  effects.started(
      {&tool, &invocation, place, kinship, can_be_settled, call != nullptr ? batch_of(*call) : ""});
}

}  // namespace perdure::sim
