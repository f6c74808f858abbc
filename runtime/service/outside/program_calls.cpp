#include "runtime/service/outside/program_calls.hpp"

#include <algorithm>
#include <array>
#include <future>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/loop/reasons.hpp"
#include "runtime/sessions/inbox.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// For a call that has ended in the session, and not yet in the store.
constexpr Milliseconds commit_pause = 5;

bool is_final(const KeyedCall& record) {
  return record.result && record.result->outcome != Outcome::unknown;
}

CallAnswer result_of(const KeyedCall& record) {
  constexpr std::array standings = {CallStanding::succeeded, CallStanding::failed,
                                    CallStanding::in_doubt, CallStanding::not_run};
  const CallFinished& result = *record.result;
  return {record.is_released ? CallStanding::dropped
                             : standings.at(static_cast<std::size_t>(result.outcome)),
          result.call, to_utf8(result.output)};
}

CallAnswer hold_of(const Call& call) {
  const bool is_in_doubt = call.state == CallState::in_doubt;
  return {.state = is_in_doubt ? CallStanding::in_doubt : CallStanding::waiting,
          .call = call.id,
          .reason = to_utf8(awaits_subagent(call) ? call.detail : describe_hold(call))};
}

std::exception_ptr conflict(const std::string& message) {
  return std::make_exception_ptr(Error(Error::Kind::owned, message));
}

}  // namespace

ProgramCalls::ProgramCalls(Host& host, Fleet& fleet, std::string id, const Session& session)
    : host_(&host),
      fleet_(&fleet),
      id_(std::move(id)),
      family_(session.provenance.family),
      watching_(fleet.watch(id_, {std::bind_front(&ProgramCalls::take_entry, this)})) {}

ProgramCalls::~ProgramCalls() {
  while (!keys_.empty()) {
    close(KeyPtr(keys_.begin()->second), conflict("the program no longer has session " + id_));
  }
}

Handle ProgramCalls::begin(WantedCall wanted, bool wait, Done done) {
  KeyPtr& key = keys_[wanted.key];
  if (key && key->wanted) {
    const WantedCall& first = *key->wanted;
    require_match(id_, {first.key, key->record.proposal.call, first.tool.name, first.arguments},
                  wanted);
    key->wanted = std::move(wanted);
    key->lacks_program = std::exchange(key->is_dropped, false) || key->lacks_program;
  } else {
    key = key ? key : std::make_shared<Key>(Key{wanted.key});
    key->wanted = std::move(wanted);
    look_up(key);
  }
  return await(KeyPtr(key), wait, std::move(done));
}

Handle ProgramCalls::next(const std::string& name, bool wait, Done done) {
  KeyPtr& key = keys_[name];
  if (!key) {
    key = std::make_shared<Key>(Key{name});
    look_up(key);
  }
  return await(KeyPtr(key), wait, std::move(done));
}

Handle ProgramCalls::await(const KeyPtr& key, bool wait, Done done) {
  auto request = std::make_shared<Request>(Request{wait, std::move(done)});
  if (const auto earlier = std::exchange(key->request, request).lock()) {
    earlier->done(conflict("a later request has asked for this key"));
  }
  answer(key);
  return request;
}

// Only this makes calls, and it holds their keys until their results are durable. So a key that it
// does not hold has no call that the store lacks.
void ProgramCalls::look_up(const KeyPtr& key) {
  key->hold.reset();
  key->lacks_program = false;
  key->job = host_->store_pool.run(
      [storage = host_->storage, id = id_, family = family_, name = key->name] {
        return find_keyed_call(find_session(*storage, id), family, name);
      },
      [this, weak = std::weak_ptr(key)](std::future<std::optional<KeyedCall>> found) {
        const KeyPtr held = weak.lock();
        try {
          take_record(held, found.get());
        } catch (const std::exception&) {
          close(held, std::current_exception());
        }
      });
}

void ProgramCalls::take_record(const KeyPtr& key, std::optional<KeyedCall> found) {
  const std::optional<WantedCall>& wanted = key->wanted;
  const bool has_ended = found && is_final(*found);
  const bool is_free =
      wanted && !key->is_dropped && has_ended &&
      (found->is_released || (wanted->again && found->result->outcome == Outcome::failed));
  if (found && wanted && !is_free) {
    require_match(id_, found->proposal, *wanted);
  }
  if (has_ended && !is_free) {
    close(key, result_of(*found));
  } else if (wanted) {
    by_call_.erase(key->record.proposal.call);
    key->record = found && !is_free ? std::move(*found) : KeyedCall();
    tell(key, std::bind_front(&ProgramCalls::join, this));
  } else {
    throw bad_input(fmt::format("begin the call under the key '{}' first", key->name));
  }
}

// A call that is neither open nor the session's own was open where a fork left its parent.
std::vector<Event> ProgramCalls::join(const KeyPtr& key, const Session& session) {
  const std::string earlier = key->record.proposal.call;
  if (find_in_doubt(session, earlier) != nullptr) {
    key->record.result = {earlier, Outcome::unknown};
    by_call_[earlier] = key;
    refresh(key, session);
    return {};
  }
  const bool is_open = find_call(session, earlier) != nullptr;
  if (!is_open && !earlier.empty() && is_own_call(session.provenance, earlier)) {
    key->job = host_->loop.after(commit_pause,
                                 [this, weak = std::weak_ptr(key)] { look_up(weak.lock()); });
    return {};
  }
  std::vector<Event> events = events_to_begin(session, *key->wanted, is_open ? earlier : "");
  if (!is_open) {
    key->record = {{.call = next_call_id(session)}};
  }
  by_call_[key->record.proposal.call] = key;
  return events;
}

// The key may be gone by the time that the Driver takes the proposal, and this with it.
void ProgramCalls::tell(const KeyPtr& key,
                        std::function<std::vector<Event>(const KeyPtr&, const Session&)> proposal) {
  fleet_->tell(id_,
               [this, weak = std::weak_ptr(key),
                proposal = std::move(proposal)](const Session& session) -> std::vector<Event> {
                 const KeyPtr held = weak.lock();
                 try {
                   if (held && status_of(session) == Status::running) {
                     return proposal(held, session);
                   }
                 } catch (const std::exception&) {
                   close(held, std::current_exception());
                 }
                 return {};
               });
}

void ProgramCalls::drop(const std::string& name) {
  const auto found = keys_.find(name);
  if (found == keys_.end()) {
    return;
  }
  tell(KeyPtr(found->second), [this](const KeyPtr& key, const Session& session) {
    const std::string& id = key->record.proposal.call;
    key->is_dropped = true;
    if (const Call* call = find_call(session, id)) {
      by_call_[id] = key;
      return events_to_drop(session, *call);
    }
    if (!by_call_.contains(id) || find_in_doubt(session, id) != nullptr) {
      close(key, CallAnswer{CallStanding::dropped, id});
    }
    return std::vector<Event>();
  });
}

// A subagent's order goes to the call that it works for. The check of a call that the program has
// not asked for goes to another call of that tool.
ProgramCalls::KeyPtr ProgramCalls::taker_of(const Json& order) const {
  const std::string& session = order["session"].text();
  const auto own = by_call_.find(is_child(session) ? root_of(session.substr(id_.size() + 1))
                                                   : order["call"].text());
  if (own != by_call_.end()) {
    return own->second;
  }
  const auto rank = [](const Key& key) {
    return std::pair(key.state == CallState::checking, key.state == CallState::proposed);
  };
  KeyPtr taker;
  for (const auto& [call, key] : by_call_) {
    if (order["tool"].text() == key->wanted->tool.name && !is_child(session) &&
        (!taker || rank(*key) > rank(*taker))) {
      taker = key;
    }
  }
  return taker;
}

// An earlier order for the same call has timed out, and must not be carried out any more.
void ProgramCalls::take_order(CallStanding kind, const Json& order) {
  const std::string& call = order["call"].text();
  for (const auto& [name, key] : kind == CallStanding::check ? keys_ : decltype(keys_)()) {
    std::erase_if(key->orders, [&](const CallAnswer& earlier) { return earlier.call == call; });
  }
  if (const KeyPtr taker = taker_of(order)) {
    taker->orders.push_back({.state = kind, .call = call, .order = order.members()});
    answer(taker);
  }
}

void ProgramCalls::take_entry(const Session& session, const Entry& entry) {
  const std::string call = call_in(entry.event);
  const bool is_settled = std::holds_alternative<Settled>(entry.event);
  if (const auto found = by_call_.find(call); found != by_call_.end()) {
    const KeyPtr key = found->second;
    note_event(key->record, entry.event);
    if (!is_final(key->record)) {
      refresh(key, session);
    } else if (key->record.is_released && !key->is_dropped) {
      look_up(key);  // It did not act, and is still wanted.
    } else {
      close(key, result_of(key->record));
    }
  }
  // That may have let other calls go.
  for (const auto& [other, key] : is_settled ? by_call_ : decltype(by_call_)()) {
    refresh(key, session);
  }
}

void ProgramCalls::refresh(const KeyPtr& key, const Session& session) {
  const std::string& id = key->record.proposal.call;
  const Call* call = find_call(session, id);
  if (call == nullptr) {
    call = find_in_doubt(session, id);
  }
  if (call == nullptr) {
    return;  // Its result is among the entries that follow.
  }
  if (key->is_dropped && !is_running(*call)) {
    close(key, CallAnswer{CallStanding::dropped, id});
    return;
  }
  const bool is_held = call->state == CallState::waiting || call->state == CallState::in_doubt;
  key->state = call->state;
  key->hold = is_held ? std::optional(hold_of(*call)) : std::nullopt;
  key->lacks_program = !is_held && !key->is_dropped && lacks_program(session, *call);
  answer(key);
}

// A call goes on after a wait only once a request is there to take its order.
void ProgramCalls::answer(const KeyPtr& key) {
  const std::shared_ptr<Request> request = key->request.lock();
  if (!request) {
    return;
  }
  if (!key->orders.empty()) {
    const CallAnswer order = std::move(key->orders.front());
    key->orders.pop_front();
    key->request.reset();
    request->done(order);
  } else if (key->hold && !request->wait) {
    key->request.reset();
    request->done(*key->hold);
  } else if (std::exchange(key->lacks_program, false)) {
    const auto ask = [](const KeyPtr& held, const Session& session) {
      const Call* call = find_call(session, held->record.proposal.call);
      return call != nullptr && !held->is_dropped && lacks_program(session, *call)
                 ? std::vector<Event>{ProgramAsked{call->id}}
                 : std::vector<Event>();
    };
    // Later, since the Driver may be the caller.
    key->job =
        host_->loop.after(0, [this, weak = std::weak_ptr(key), ask] { tell(weak.lock(), ask); });
  }
}

void ProgramCalls::close(const KeyPtr& key,
                         const std::variant<CallAnswer, std::exception_ptr>& outcome) {
  by_call_.erase(key->record.proposal.call);
  keys_.erase(key->name);
  if (const auto request = std::exchange(key->request, {}).lock()) {
    request->done(outcome);
  }
}

}  // namespace perdure
