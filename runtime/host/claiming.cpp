#include "runtime/host/claiming.hpp"

#include <algorithm>

#include "runtime/sessions/input_events.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// A pin or an exclusion changes what the next request holds, but is no reason to make one.
bool has_mail(const Log& log, const Session& session) {
  const auto moves_it_on = [](const Log& member) {
    return std::ranges::any_of(inbox_events(member), [](const Event& event) {
      return !std::holds_alternative<Pinned>(event) && !std::holds_alternative<Unpinned>(event) &&
             !std::holds_alternative<Excluded>(event);
    });
  };
  return moves_it_on(log) ||
         std::ranges::any_of(open_descendants(log, session), [&](const Member& child) {
           return moves_it_on(open_log(*log.store, child.id).value());
         });
}

bool can_go_on(const Log& log, const Session& session) {
  return runs_unattended(session) &&
         (is_runnable(session) ||
          (awaits_decision(session.lifecycle.run_state) && has_mail(log, session)));
}

}  // namespace

std::optional<Journal> load_claimed(const OpenStore& storage, const ServedAgents& agents,
                                    const Ownership& owner) {
  const Log log = find_session(storage, owner.session);
  if (const Session session = current_state(log); can_go_on(log, session)) {
    return agents.resume(owner, session, {.id = log.id});
  }
  // A commit shows that its inbox has been seen.
  Journal journal(*log.store, owner, load_state(log));
  take_in_inbox(journal);
  Journal::commit_all({&journal});
  return std::nullopt;
}

std::optional<Journal> load_woken(const OpenStore& storage, const ServedAgents& agents,
                                  const std::string& id) {
  std::optional<Ownership> owner;
  try {
    const Log log = find_session(storage, id);
    if (const Session session = current_state(log);
        can_go_on(log, session) && agents.of(session) != nullptr) {
      owner = log.store->own(id);
    }
  } catch (const Error& error) {
    log_debug(error.what());  // Its owner will read the inbox, or the next claim will.
  }
  return owner ? load_claimed(storage, agents, *owner) : std::nullopt;
}

bool runs_or_is_due(Store& store, const ServedAgents* claiming, const std::string& id) {
  const std::optional<Log> log = open_log(store, id);
  if (!log) {
    return false;
  }
  const Session session = current_state(*log);
  return status_of(session) == Status::running ||
         (claiming != nullptr && can_go_on(*log, session) && claiming->of(session) != nullptr);
}

}  // namespace perdure
