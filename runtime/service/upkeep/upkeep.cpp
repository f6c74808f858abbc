#include "runtime/service/upkeep/upkeep.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/note_store.hpp"
#include "checkpoints/verify.hpp"
#include "runtime/service/views/listing.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

Milliseconds age_in(std::string_view text) {
  const std::map<std::string_view, Milliseconds> units = {
      {"s", 1000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}, {"w", 604'800'000}};
  std::uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  const auto unit = units.find({end, text.end()});
  if (error != std::errc() || unit == units.end()) {
    throw bad_input("an age is a number and a unit: 90s, 30m, 12h, 30d or 2w");
  }
  return count * unit->second;
}

// A database reclaims space by itself.
std::uint64_t file_bytes(const OpenStore& storage) {
  return storage.url.empty() ? fs::file_size(storage.directory + "/data.mdb") : 0;
}

// The records of imports that were killed.
void delete_leftovers(Store& store) {
  for (const std::string& id : store.leftovers()) {
    if (!store.is_owned(id)) {
      const Ownership owner = store.own(id);
      if (!store.head(id)) {
        store.remove(owner);
      }
    }
  }
}

// The subagents of a session whose deletion was cut short.
void delete_orphans(const OpenStore& storage) {
  const std::vector<std::string> ids = storage.store->sessions("");
  for (const std::string& id : ids) {
    if (!std::ranges::binary_search(ids, root_of(id)) && !storage.store->is_owned(root_of(id))) {
      storage.store->remove(storage.store->own(id));
    }
  }
}

// Inbox entries have no time, so the age of a session with some counts from when they are recorded.
void date_inbox(const OpenStore& storage, const std::string& id) {
  const Ownership owner = storage.store->own(id);
  Journal journal(*storage.store, owner, load_state(find_session(storage, id)));
  take_in_inbox(journal);
  journal.commit();
}

// One with a call in doubt still has something to tell.
bool is_over(const Log& log) {
  const Session session = current_state(log);
  const Status status = status_of(session);
  return status == Status::moved ||
         ((status == Status::done || status == Status::cancelled) &&
          session.calls.in_doubt.empty() &&
          std::ranges::count(session.calls.open, Effect::none, &Call::effect) ==
              std::ssize(session.calls.open));
}

bool has_expired(const OpenStore& storage, const std::string& id, Milliseconds age,
                 bool is_dry_run) {
  const Log log = find_session(storage, id);
  if (wall_clock() - log.summary.updated < age || storage.store->is_owned(id) || !is_over(log)) {
    return false;
  }
  // An age of 0 holds for an entry of any age.
  if (log.head.inbox.empty() || log.summary.status == Status::moved || age == 0) {
    return true;
  }
  if (!is_dry_run) {
    date_inbox(storage, id);
  }
  return false;
}

}  // namespace

Deletion delete_session(const Requester& who, const DeleteRequest& request) {
  const OpenStore& storage = who.storage;
  const std::string& id = request.session;
  require_session(storage, id);
  if (std::ranges::count(storage.store->sessions(root_of(id)), root_of(id)) > 0) {
    refuse_child(id, "delete");
  }
  const Ownership owner = storage.store->own(id);
  // The parent goes first: without its child, it would do that one's work again.
  std::filesystem::remove_all(scripts_directory(storage, id));
  const std::optional<std::string> family = family_name(*storage.store, id);
  storage.store->remove(owner);
  remove_descendants(*storage.store, id);
  if (family) {
    forget_ended_families(*storage.store, family);
  }
  return {id};
}

std::vector<Health> verify_store(const Requester& who, const VerifyRequest& request) {
  const OpenStore& storage = who.storage;
  const std::string& id = request.session;
  std::vector<std::string> ids;
  if (!id.empty()) {
    require_session(storage, id);
    ids = family_of(*storage.store, id);
  } else if (storage.store) {
    if (auto* local = dynamic_cast<LocalStore*>(storage.store.get())) {
      local->verify_file();
    }
    ids = storage.store->sessions("");
  }
  std::vector<Health> reports;
  for (const std::string& session : ids) {
    who.progress(reports.size(), ids.size());
    const Soundness found = verify_session(*storage.store, session);
    reports.emplace_back(SessionHealth{session, found.damage.empty(), found.events,
                                       found.last_good_turn, found.damage});
  }
  for (const Scope& scope : id.empty() && storage.store
                                ? storage.store->notes().scopes("", SIZE_MAX)
                                : std::vector<Scope>()) {
    const std::vector<std::string> damage = storage.store->notes().scope_damage(scope.name);
    reports.emplace_back(ScopeHealth{scope.name, damage.empty(), scope.notes, damage});
  }
  return reports;
}

GcResult collect_garbage(const Requester& who, const GcRequest& request) {
  const OpenStore& storage = who.storage;
  const bool expires = !request.older_than.empty();
  const Milliseconds age = expires ? age_in(request.older_than) : 0;
  if (!storage.store) {
    return {};
  }
  GcResult result{.bytes_before = file_bytes(storage)};
  for (const SessionRow& row :
       expires ? list_sessions(who, {{"", SIZE_MAX}}).data : std::vector<SessionRow>()) {
    who.progress(0, 1);
    if (row.status != SessionStatus::damaged &&
        has_expired(storage, row.id, age, request.dry_run)) {
      result.expired.push_back(request.dry_run ? row.id : delete_session(who, {row.id}).id);
    }
  }
  if (!request.dry_run) {
    delete_leftovers(*storage.store);
    delete_orphans(storage);
    forget_ended_families(*storage.store);
  }
  result.bytes_after = file_bytes(storage);
  return result;
}

void shrink_store(OpenStore storage, GcResult& result) {
  if (storage.store && storage.url.empty()) {
    result.shrunk = dynamic_cast<LocalStore&>(*storage.store).shrink();
    storage.store.reset();
    result.bytes_after = file_bytes(storage);
  }
}

void back_up_store(const Requester& who, const std::string& directory) {
  require_local(who, true);
  if (is_url(directory)) {
    throw bad_input("a backup goes to a directory on this machine, and not to a URL");
  }
  if (store_exists(directory)) {
    throw bad_input(fmt::format("{} holds a store already; name a new directory", directory));
  }
  if (!who.storage.url.empty()) {
    throw bad_input("back a database up with pg_dump");
  }
  if (!store_exists(who.storage.directory)) {
    throw bad_input("there is no store in " + who.storage.directory);
  }
  back_up_lmdb_store(who.storage.directory, fs::absolute(directory));
}

}  // namespace perdure
