#pragma once

#include <string>
#include <variant>
#include <vector>

#include "runtime/context/packer.hpp"
#include "runtime/models/model.hpp"
#include "runtime/models/request_writer.hpp"
#include "state/session.hpp"

namespace perdure {

struct RunCall {
  std::string call;
};

struct InvestigateCall {
  std::string call;
};

struct FindWindow {};

struct ListTools {
  std::string server;
};

using Action = std::variant<ModelRequest, RunCall, InvestigateCall, SummaryBegan, FindWindow,
                            CountTokens, Retrieve, Consult, ListTools>;

// The actions may begin only once the events are durable. One that comes without events only reads,
// and is named again until its outcome is recorded.
struct Decision {
  std::vector<Event> events;
  std::vector<Action> actions;
};

// The next thing to do; nothing if there is none until an action ends. Reads no clock, disk or
// network, so a resumed session needs no other path than a live one. `writer` only saves time: any
// other would give the same request.
[[nodiscard]] Decision decide(const Session& session, RequestWriter& writer);

}  // namespace perdure
