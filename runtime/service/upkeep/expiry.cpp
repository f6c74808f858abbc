#include "runtime/service/upkeep/expiry.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/note_store.hpp"
#include "runtime/host/notes.hpp"
#include "runtime/memory/notes.hpp"
#include "runtime/service/upkeep/removal.hpp"
#include "runtime/sessions/branches.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/move_marks.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// Inbox entries have no time, so the age of a session with some counts from when they are recorded.
void date_inbox(const Log& log, const Ownership& owner) {
  Journal journal(*log.store, owner, load_state(log));
  take_in_inbox(journal);
  journal.commit();
}

// One with a call in doubt still has something to tell.
bool is_over(const Log& log) {
  const Session session = current_state(log);
  const Status status = status_of(session);
  return (status == Status::moved && !is_unfinished(*log.store, session.lifecycle.move)) ||
         ((status == Status::done || status == Status::cancelled) &&
          session.calls.in_doubt.empty() &&
          std::ranges::count(session.calls.open, Effect::none, &Call::effect) ==
              std::ssize(session.calls.open));
}

// An age of 0 holds for an entry of any age.
bool has_undated_news(const Log& log, Milliseconds age) {
  return !log.head.inbox.empty() && log.summary.status != Status::moved && age > 0;
}

// Whether some notes of it or of its subagents are not indexed yet, and so are only in their logs.
bool is_in_backlog(Store& store, const std::string& root) {
  std::optional<Backlog> next = store.notes().backlog("");
  while (next && root_of(next->session) != root) {
    next = store.notes().backlog(next->session);
  }
  return next.has_value();
}

// Each note stays with the user of its moment. A subagent of format 1 has only its root's.
void keep_what_was_remembered(const Log& root) {
  Store& store = *root.store;
  const std::string last_user = load_state(root).work.user;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>>
      ids;  // By scope and user.
  for (const std::string& id : family_of(store, root.id)) {
    Session session;
    const auto note = [&](const Entry& entry, std::size_t) {
      apply_without_messages(session, entry);
      if (const auto* remembered = std::get_if<Remembered>(&entry.event)) {
        const std::string& user = session.work.user.empty() ? last_user : session.work.user;
        ids[{remembered->scope, user}].push_back(note_id(id, entry.seq));
      }
      return true;
    };
    const Log log = open_log(store, id).value();
    scan(log, {1, log.head.seq}, note);
  }
  for (const auto& [place, adopted] : ids) {
    store.notes().change(
        {.scope = place.first, .origin = kept_origin(place.second), .adopted = adopted});
  }
}

// Returns whether it has expired.
bool expire(const OpenStore& storage, const std::string& id, Milliseconds age, bool is_dry_run) {
  Store& store = *storage.store;
  const std::optional<Log> log = open_log(store, id);
  if (!log || wall_clock() - log->summary.updated < age || store.is_owned(id) || !is_over(*log)) {
    return false;
  }
  if (is_dry_run) {
    return !has_undated_news(*log, age);
  }
  const std::optional<Ownership> owner = try_to_own(store, id);
  const Head now = store.head(id).value_or(Head());
  if (!owner || now.seq != log->head.seq || now.posted != log->head.posted ||
      is_in_backlog(store, id)) {
    return false;
  }
  if (has_undated_news(*log, age)) {
    date_inbox(*log, *owner);
    return false;
  }
  keep_what_was_remembered(*log);
  remove_owned(storage, *owner);
  return true;
}

}  // namespace

std::vector<std::string> expire_sessions(const Requester& who, Milliseconds age, bool is_dry_run) {
  Store& store = *who.storage.store;
  if (!is_dry_run) {
    index_notes(store, "");
  }
  // A branch's id starts with that of its chat, and so has its turn before that.
  std::vector<std::string> ids = store.sessions("");
  std::ranges::reverse(ids);
  std::set<std::string> expired;
  const auto has_expired = [&](const std::string& id) { return expired.contains(id); };
  for (const std::string& id : ids) {
    who.progress(0, 1);
    const Refusal damage = damage_in([&] {
      if (!is_child(id) && std::ranges::all_of(branches_of(store, id), has_expired) &&
          expire(who.storage, id, age, is_dry_run)) {
        expired.insert(id);
      }
    });
    if (damage) {
      log_warning(fmt::format("session {} does not expire: {}", id, *damage));
    }
  }
  return {expired.begin(), expired.end()};
}

}  // namespace perdure
