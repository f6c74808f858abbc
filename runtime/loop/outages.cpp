#include "runtime/loop/outages.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

namespace perdure {
namespace {

constexpr Milliseconds shortest_sleep = 1000;
constexpr Milliseconds longest_extra_sleep = 60'000;

// A server that has never been reached is more likely at another address, or not started.
bool may_be_back(const Session& session, const ModelFailure& failure) {
  return failure.kind == ModelFailure::Kind::transient &&
         (!failure.never_reached || session.turn > 0 || session.lifecycle.outage_since > 0);
}

// The sleeps grow with the outage, for a request that keeps failing while the service answers
// others.
Stopped sleep_or_fail(const Session& session, ModelFailure failure) {
  const Milliseconds since = session.lifecycle.outage_since;
  const Milliseconds lasted = since > 0 ? std::max<Milliseconds>(session.updated - since, 0) : 0;
  const Milliseconds limit = session.config.agent.limits.outage;
  const Milliseconds sleep =
      std::max(failure.wait, shortest_sleep) + std::min(lasted / 10, longest_extra_sleep);
  if (lasted + failure.wait < limit) {
    return {
        Status::sleeping, StopCause::outage, std::move(failure.message), Limit::none, false, sleep};
  }
  if (limit > 0) {
    failure.message += fmt::format(" (it will not be back within [limits] outage, which is {})",
                                   format_duration(limit));
  }
  return {Status::failed, StopCause::none, std::move(failure.message)};
}

}  // namespace

std::vector<Event> fall_back_or_stop(const Session& session, ModelFailure failure) {
  using enum ModelFailure::Kind;
  const std::ptrdiff_t fallbacks = std::ssize(session.config.agent.fallbacks);
  const int tried = session.usage.counters.outages;
  const bool is_outage = may_be_back(session, failure);
  std::vector<Event> events;
  // After the last one this comes round to the first again, where the session then goes on.
  if (fallbacks > 0 && (failure.kind == transient || failure.kind == exhausted ||
                        failure.kind == bad_sample || tried > 0)) {
    events.emplace_back(FellBack{failure.message, is_outage});
    if (tried < fallbacks) {
      return events;
    }
  }
  if (is_outage || (tried > 0 && session.lifecycle.outage_since > 0)) {
    events.emplace_back(sleep_or_fail(session, std::move(failure)));
  } else {
    events.emplace_back(Stopped{.status = Status::failed, .reason = std::move(failure.message)});
  }
  return events;
}

Attempts::Attempts(const Session& session)
    : before_(session.usage.counters), limits_(session.config.agent.limits) {}

std::optional<Stopped> Attempts::stop() const {
  const auto at = [](Limit limit) { return Stopped{Status::waiting, StopCause::limit, {}, limit}; };
  if (limits_.tokens > 0 && before_.tokens + billed_.input + billed_.output >= limits_.tokens) {
    return at(Limit::tokens);
  }
  if (limits_.cost > 0 && (billed_ + Usage{.cost = before_.cost}).cost >= limits_.cost) {
    return at(Limit::cost);
  }
  if (limits_.time > 0 && before_.time >= limits_.time) {
    return at(Limit::time);
  }
  return std::nullopt;
}

}  // namespace perdure
