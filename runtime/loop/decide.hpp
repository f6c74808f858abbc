#pragma once

// What a session does next, as a pure function. The Driver carries it out.

#include <string>
#include <variant>
#include <vector>

#include "runtime/context/packer.hpp"
#include "runtime/models/model.hpp"
#include "runtime/models/protocols/request_writer.hpp"
#include "state/ledger.hpp"

namespace perdure {

struct RunCall {
  std::string call;
};

struct InvestigateCall {
  std::string call;
};

// Asks the check of the call's tool about an earlier call.
struct CheckEarlierCall {
  std::string call;
  EarlierCall earlier;
};

// A like call runs in another session. Decide again after this delay.
struct AwaitOtherSession {
  Milliseconds delay = 0;
};

// Asks the session's program about a call, or about the answer if `call` is empty.
struct Review {
  std::string call;
};

struct FindWindow {};

struct ListTools {
  std::string server;
};

using Action =
    std::variant<ModelRequest, RunCall, InvestigateCall, SummaryBegan, FindWindow, CountTokens,
                 Retrieve, Consult, ListTools, CheckEarlierCall, AwaitOtherSession, Review>;

// The actions may begin only once the events are durable. One that comes without events only reads,
// and is named again until its outcome is recorded.
struct Decision {
  std::vector<Event> events;
  std::vector<Action> actions;
};

[[nodiscard]] inline bool is_empty(const Decision& decision) {
  return decision.events.empty() && decision.actions.empty();
}

// How the session stops if no call can move, none is running, and at least one waits.
[[nodiscard]] Decision stop_for_calls(const Session& session);

// The next thing to do; nothing if there is none until an action ends. Equal sessions and ledgers
// give equal decisions, so a resumed session needs no other path than a live one. `writer` only
// saves time: any other would give the same request.
[[nodiscard]] Decision decide(const Session& session, const Ledger& ledger, RequestWriter& writer);

}  // namespace perdure
