#pragma once

// What a session does about a model that has failed for now: it falls back, sleeps or fails. Pure.

#include <optional>
#include <vector>

#include "runtime/models/model.hpp"
#include "state/session.hpp"

namespace perdure {

// For a failure that no change to the request can mend. Each of the agent's models gets a try. If
// one of them may be back later, the session then sleeps, until `[limits] outage` is spent.
[[nodiscard]] std::vector<Event> fall_back_or_stop(const Session& session, ModelFailure failure);

// What the failed attempts at one request have cost. It keeps no reference to the session.
class Attempts {
 public:
  explicit Attempts(const Session& session);

  void add(const Usage& usage) { billed_ = billed_ + usage; }
  [[nodiscard]] const Usage& billed() const { return billed_; }

  // Nothing while the session's limits on tokens, cost and time allow another.
  [[nodiscard]] std::optional<Stopped> stop() const;

 private:
  Counters before_;
  Limits limits_;
  Usage billed_;
};

}  // namespace perdure
