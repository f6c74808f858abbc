#include "runtime/server/rest/workers.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/format.h>

#include "support/error_codes.hpp"

namespace perdure {
namespace {

// During a deploy, workers of one agent may have different functions.
enum class Fit { same_functions, same_names, none };

Fit fit_of(const Caller* functions, const Agent& agent) {
  if (agent.is_program || functions == nullptr) {
    return agent.is_program && functions == nullptr ? Fit::same_functions : Fit::none;
  }
  Fit fit = Fit::same_functions;
  for (Tool tool : agent.tools) {
    if (tool.kind != ToolKind::function) {
      continue;
    }
    const auto offered = std::ranges::find(functions->tools, tool.name, &Tool::name);
    if (offered == functions->tools.end()) {
      return Fit::none;
    }
    tool.from_caller = false;
    if (tool != *offered) {
      fit = Fit::same_names;
    }
  }
  return fit;
}

}  // namespace

Workers::Workers(Fleet& fleet, ClientToolBridge& bridge) : fleet_(&fleet), bridge_(&bridge) {
  fleet.find_workers_with(std::bind_front(&Workers::assign, this));
}

Handle Workers::enlist(const std::string& id, Offer offer, ClientToolBridge::Send send,
                       std::function<void()> on_drained) {
  for (const auto& [name, functions] : offer) {
    fleet_->agents().add_worker(name, functions);
  }
  const auto worker = workers_.emplace_back(std::make_shared<Worker>(
      Worker{id, std::move(offer), std::move(send), std::move(on_drained)}));
  fleet_->start_claiming();
  return {worker.get(), [this, worker](void*) {
            withdraw(*worker);
            workers_.remove(worker);
            worker->send = [](const char*, const Json&) {};
            worker->on_drained = [] {};
            for (const std::string& session : std::set(worker->sessions)) {
              fleet_->drop(session);
            }
          }};
}

// If a new version has left again, the functions of the latest that stays apply.
void Workers::withdraw(Worker& worker) {
  for (const auto& [name, functions] : std::exchange(worker.offer, {})) {
    fleet_->agents().remove_worker(name);
    for (const auto& other : workers_) {
      if (const auto offered = other->offer.find(name); offered != other->offer.end()) {
        fleet_->agents().add_worker(name, offered->second);
        fleet_->agents().remove_worker(name);
      }
    }
  }
}

bool Workers::drain(const std::string& id) {
  const auto found = std::ranges::find(workers_, id, &Worker::id);
  if (found == workers_.end()) {
    return false;
  }
  Worker& worker = **found;
  withdraw(worker);
  for (const std::string& session : worker.sessions) {
    fleet_->hand_back(session);
  }
  if (worker.sessions.empty()) {
    worker.on_drained();
  }
  return true;
}

std::shared_ptr<Workers::Worker> Workers::choose(const Agent& agent) const {
  std::shared_ptr<Worker> best;
  std::pair<Fit, std::size_t> best_rank;
  for (const auto& worker : workers_) {
    if (const auto offered = worker->offer.find(agent.name); offered != worker->offer.end()) {
      const std::pair rank(fit_of(offered->second.get(), agent), worker->sessions.size());
      if (!best || rank < best_rank) {
        best = worker;
        best_rank = rank;
      }
    }
  }
  if (best && best_rank.first == Fit::none) {
    throw bad_input(
        fmt::format("no worker of {} has all the functions that this session needs", agent.name),
        ErrorCode::needs_functions);
  }
  return best;
}

Handle Workers::assign(const std::string& id, const Session& session) {
  const Agent& agent = session.config.agent;
  const std::shared_ptr<Worker> worker = runs_unattended(session) ? choose(agent) : nullptr;
  if (!worker) {
    return nullptr;
  }
  worker->sessions.insert(id);
  worker->send("start", Json::Object{{"session", id}, {"agent", agent.name}});
  Handle attending = bridge_->attend(
      id, "", [worker](const char* event, const Json& data) { worker->send(event, data); });
  return {worker.get(), [worker, id, attending = std::move(attending)](void*) mutable {
            attending.reset();
            worker->sessions.erase(id);
            worker->send("stop", Json::Object{{"session", id}});
            if (worker->offer.empty() && worker->sessions.empty()) {
              worker->on_drained();
            }
          }};
}

}  // namespace perdure
