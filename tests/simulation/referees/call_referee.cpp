#include "referees/call_referee.hpp"

#include <algorithm>

#include "referees/chronicle.hpp"

namespace perdure::sim {
namespace {

void count_hold(Hold hold) {
  static const std::map<Hold, const char*> kinds = {
      {Hold::in_doubt, "held for a doubt"},
      {Hold::repeat, "held as a repeat"},
      {Hold::same_key, "held for its key"},
      {Hold::other_branch, "held for another branch"},
      {Hold::unverified, "held for a failure that no check rules out"}};
  if (kinds.contains(hold)) {
    count_one(kinds.at(hold));
  }
}

}  // namespace

void CallReferee::check_new(const Session& stored, const Event& event) {
  if (stored.seq > 0) {
    effects_->note_log(stored.provenance.origin.nonce);
  }
  if (const auto* result = std::get_if<CallFinished>(&event)) {
    effects_->finished(stored, *find_call(stored, result->call), *result);
  } else if (const auto* started = std::get_if<CallStarted>(&event)) {
    effects_->start_stored(started->call);
  } else if (const auto* cleared = std::get_if<CallCleared>(&event)) {
    effects_->cleared(cleared->call);
  } else if (const auto* withdrawn = std::get_if<CallWithdrawn>(&event)) {
    effects_->cleared(withdrawn->call);
    if (unused_starts_.contains(withdrawn->call)) {
      // A crash just before this would have left the call in doubt for nothing.
      require(!effects_->knows_one_log(),
              "1. no start is stored that the session's own past rules out", withdrawn->call);
      happened("call gave way to another session", withdrawn->call);
    }
  } else if (const auto* asked = std::get_if<ApprovalAsked>(&event)) {
    count_hold(asked->hold);
  }
}

void CallReferee::follow(const Session& stored, const Event& event) {
  if (const auto* started = std::get_if<CallStarted>(&event)) {
    unused_starts_.insert(started->call);
    made_.insert(started->call);
  } else if (const auto* withdrawn = std::get_if<CallWithdrawn>(&event)) {
    unused_starts_.erase(withdrawn->call);
  } else if (const auto* asked = std::get_if<ApprovalAsked>(&event)) {
    said_to_repeat_[asked->call].insert(asked->precedents.begin(), asked->precedents.end());
    if (asked->hold == Hold::answer) {
      made_.insert(asked->call);
    }
  } else if (const auto* denied = std::get_if<Denied>(&event)) {
    denied_.insert(denied->call);
  } else if (const auto* result = std::get_if<CallFinished>(&event);
             result != nullptr && result->outcome == Outcome::unknown) {
    doubts_[result->call] = {*find_call(stored, result->call)};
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
  } else if (std::holds_alternative<Resumed>(event)) {
    unused_starts_.clear();
  } else if (std::holds_alternative<Forked>(event)) {
    for (const Call& open : stored.calls.open) {
      made_.erase(open.id);  // It stays the parent's.
    }
  }
}

void CallReferee::posted(const Event& decision) {
  if (const auto* approved = std::get_if<Approved>(&decision)) {
    approved_.insert(approved->call);
    effects_->approved(approved->call, said_to_repeat_[approved->call]);
    for (auto& [call, doubt] : doubts_) {
      doubt.approved_despite.insert(approved->call);
    }
  } else if (const auto* denied = std::get_if<Denied>(&decision)) {
    denied_.insert(denied->call);
  } else if (const auto* settled = std::get_if<Settled>(&decision)) {
    effects_->settled(*settled);
  }
}

void CallReferee::take_start(const std::string& call) {
  require(unused_starts_.erase(call) == 1, "1. each attempt is recorded", call);
}

void CallReferee::started(const Session& stored, const Tool& tool, const Invocation& invocation) {
  const std::string& id = invocation.call;
  require(!denied_.contains(id), "1. a denied call does not run", id);
  require(!tool.approval || approved_.contains(id), "1. a gated call waits for approval", id);
  if (tool.effect == Effect::none) {
    return;
  }
  const Call* call = find_call(stored, id);
  require(call != nullptr && call->state == CallState::running && unused_starts_.erase(id) == 1,
          "1. each attempt at an effect is durable before it starts", id);
  require(call->undoes || !done_steps_.contains(call->step), "1. a done step does not run again",
          call->step);
  for (const Call& other : stored.calls.open) {
    require(other.effect == Effect::none || are_of_one_batch(*call, other) ||
                (other.state != CallState::interrupted && other.state != CallState::investigating),
            "1. an interrupted call is settled before the next effect", other.id);
  }
  check_not_a_blind_repeat(tool, *call);
}

void CallReferee::check_not_a_blind_repeat(const Tool& tool, const Call& call) const {
  for (const auto& [earlier, doubt] : doubts_) {
    // Unlike a model, a step does not retry what another call did.
    const bool resolved = doubt.happened && !call.step.empty();
    const bool is_other_item = tool.key.empty() && are_of_one_batch(call, doubt.call) &&
                               arguments_in(call.arguments) != arguments_in(doubt.call.arguments);
    require(resolved || is_other_item || doubt.call.tool != call.tool ||
                !same_key(tool, arguments_in(call.arguments), arguments_in(doubt.call.arguments)) ||
                doubt.approved_despite.contains(call.id),
            "1. only a person who knows of the doubt lets a call repeat an unknown one", earlier);
  }
}

}  // namespace perdure::sim
