// What the events of an outside program do.

#include <algorithm>

#include "state/transitions.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {

void on(Session& s, const ProgramOpened& e) {
  s.work.program.message = checksum(e.message);
  if (s.conversation.task.empty()) {
    s.conversation.task = brief(e.message, 80);
  }
}

void on(Session& s, const ProgramCalled& e) {
  s.calls.open.push_back({.id = e.call,
                          .tool = e.tool,
                          .arguments = e.arguments,
                          .origin = Origin::program,
                          .step = e.call_key});
  ++s.usage.counters.calls;
}

// The ledger rules again on a call that a doubt holds, as another session may have settled that.
void on(Session& s, const ProgramAsked& e) {
  Call& call = *std::ranges::find(s.calls.open, e.call, &Call::id);
  if (call.state == CallState::waiting && call.hold == Hold::in_doubt) {
    call.state = CallState::proposed;
  }
  call.is_unasked = e.dropped || call.state == CallState::waiting;
}

void on(Session& s, const ProgramReturned& e) { s.work.program.output = e.output; }

}  // namespace perdure
