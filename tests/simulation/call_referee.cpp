#include "call_referee.hpp"

#include <algorithm>

#include "chronicle.hpp"
#include "support/json.hpp"

namespace perdure::sim {
namespace {

bool same_key(const Tool& tool, const Call& one, const Call& other) {
  return one.tool == other.tool && std::ranges::all_of(tool.key, [&](const std::string& name) {
           return as_text(parse_stored_json(one.arguments)[name]) ==
                  as_text(parse_stored_json(other.arguments)[name]);
         });
}

}  // namespace

void CallReferee::recorded(const Session& stored, const Event& event) {
  if (const auto* started = std::get_if<CallStarted>(&event)) {
    unused_starts_.insert(started->call);
    tried_[started->call] = *find_call(stored, started->call);
  } else if (const auto* result = std::get_if<CallFinished>(&event)) {
    finished(*result);
  } else if (const auto* completed = std::get_if<StepCompleted>(&event)) {
    done_steps_.insert(completed->id);
  } else if (const auto* settled = std::get_if<Settled>(&event)) {
    if (settled->happened && doubts_.contains(settled->call)) {
      doubts_[settled->call].happened = true;
    } else {
      doubts_.erase(settled->call);
    }
  } else if (std::holds_alternative<ModelAsked>(event)) {
    std::erase_if(doubts_, [](const auto& doubt) { return doubt.second.happened; });
  }
}

void CallReferee::finished(const CallFinished& result) {
  const auto call = tried_.find(result.call);
  if (call == tried_.end() || call->second.tool == "recall") {
    return;
  }
  const Truth& truth = (*truths_)[result.call];
  if (result.outcome == Outcome::unknown) {
    count_one("outcome unknown");
    doubts_[result.call] = {};
  } else if (result.outcome == Outcome::succeeded) {
    require(truth.acts > 0, "1. a call that is reported to have succeeded has acted", result.call);
    require(truth.output == result.output, "2. a result is stored byte for byte", result.call);
  } else if (result.outcome == Outcome::not_run || call->second.effect == Effect::once) {
    require(truth.acts == 0 || call->second.effect == Effect::none,
            "1. a call that is reported to have had no effect has had none", result.call);
  }
}

void CallReferee::posted(const Event& decision) {
  if (const auto* approved = std::get_if<Approved>(&decision)) {
    approved_.insert(approved->call);
    for (auto& [call, doubt] : doubts_) {
      doubt.approved_despite.insert(approved->call);
    }
  } else if (const auto* denied = std::get_if<Denied>(&decision)) {
    denied_.insert(denied->call);
  } else if (const auto* settled = std::get_if<Settled>(&decision)) {
    if (Truth& truth = (*truths_)[settled->call]; !doubts_.contains(settled->call)) {
      truth.output = settled->result;
    }
  }
}

void CallReferee::started(const Session& stored, const Tool& tool, const Invocation& invocation,
                          bool beside_others) {
  const std::string& id = invocation.call;
  const Call* call = find_call(stored, id);
  require(call != nullptr && call->state == CallState::running && unused_starts_.erase(id) == 1,
          "1. each attempt is durable before it starts", id);
  std::string& session = (*truths_)[id].session;
  require(session.empty() || session == invocation.session, "1. no two sessions share a call", id);
  session = invocation.session;
  require(!done_steps_.contains(call->step), "1. a done step does not run again", call->step);
  require(!denied_.contains(id), "1. a denied call does not run", id);
  require(!tool.approval || approved_.contains(id), "1. a gated call waits for approval", id);
  if (tool.effect == Effect::none) {
    return;
  }
  require(!beside_others, "1. a call with an effect runs alone", id);
  for (const Call& other : stored.calls.open) {
    require(other.effect == Effect::none ||
                (other.state != CallState::interrupted && other.state != CallState::investigating),
            "1. an interrupted call is settled before the next effect", other.id);
  }
  check_not_a_blind_repeat(tool, *call);
}

void CallReferee::check_not_a_blind_repeat(const Tool& tool, const Call& call) const {
  for (const auto& [earlier, doubt] : doubts_) {
    // Unlike a model, a step does not retry what another call did.
    const bool resolved = doubt.happened && !call.step.empty();
    require(resolved || !same_key(tool, call, tried_.at(earlier)) ||
                doubt.approved_despite.contains(call.id),
            "1. only a person who knows of the doubt lets a call repeat an unknown one", earlier);
  }
}

void CallReferee::acted(const Tool& tool, const std::string& call) {
  require(++(*truths_)[call].acts == 1 || tool.effect != Effect::once,
          "1. a `once` call acts at most once", call);
}

}  // namespace perdure::sim
