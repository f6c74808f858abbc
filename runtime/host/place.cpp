#include "runtime/host/place.hpp"

#include <algorithm>
#include <utility>

#include "checkpoints/codec.hpp"
#include "checkpoints/family.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

constexpr Milliseconds short_sleep = 500;  // Not worth giving a place up for.

// A session needs no place to end.
bool is_being_cancelled(Store& store, const Ownership& owner) {
  return std::ranges::any_of(store.inbox(owner), [](const InboxEntry& entry) {
    return std::holds_alternative<Cancelled>(decode_event(parse_stored_json(entry.bytes)));
  });
}

}  // namespace

std::optional<Quota> quota_of(const Agent& agent) {
  const Limits& limits = agent.limits;
  if (limits.sessions == 0 && limits.sessions_per_user == 0) {
    return std::nullopt;
  }
  return Quota{agent.name, limits.sessions, limits.sessions_per_user};
}

Place::Place(Host& host, const Journal& journal, OnTaken on_taken)
    : host_(&host), journal_(&journal), on_taken_(std::move(on_taken)) {}

bool Place::is_needed() const {
  return quota_of(journal_->session().config.agent) && !is_child(journal_->id());
}

bool Place::may_go_on(bool is_asleep) {
  if (job_ || !is_needed()) {
    return !job_;
  }
  const Session& session = journal_->session();
  Store& store = journal_->store();
  const Ownership& owner = journal_->owner();
  if (is_asleep && wall_clock() + short_sleep < wake_time(session).value_or(0) &&
      !store.may_have_mail(owner)) {
    if (std::exchange(is_held_, false)) {
      job_ = host_->store_pool.run_borrowing([&] { store.leave_place(owner); },
                                             [this](const std::future<void>&) { job_.reset(); });
    }
    return true;
  }
  if (!is_held_) {
    job_ = host_->store_pool.run_borrowing(
        [&store, &owner, quota = *quota_of(session.config.agent), user = session.work.user] {
          return store.take_place(owner, quota, user) || is_being_cancelled(store, owner);
        },
        [this](std::future<bool> taken) {
          job_.reset();
          std::exception_ptr failure;
          try {
            is_held_ = taken.get();
          } catch (const std::exception&) {
            failure = std::current_exception();
          }
          if (is_held_ || failure) {
            on_taken_(failure);
          } else if (!std::exchange(has_waited_, true)) {
            log_warning("session " + journal_->id() +
                        " waits for a place: its agent limits how many run at once");
          }
        });
  }
  return is_held_;
}

}  // namespace perdure
