#include "runtime/service/upkeep/upkeep.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/note_store.hpp"
#include "checkpoints/verify.hpp"
#include "runtime/service/views/session_list.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

LocalStore& local_store(const OpenStore& storage) {
  auto* store = dynamic_cast<LocalStore*>(storage.store.get());
  if (store == nullptr) {
    throw bad_input(storage.url.empty() ? "there is no store in " + storage.directory
                                        : "back a database up with pg_dump");
  }
  return *store;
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

// Letters have no time, so the age of a session with some counts from when they are recorded.
void date_letters(const OpenStore& storage, const std::string& id) {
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

bool has_expired(const OpenStore& storage, const std::string& id, const GcOptions& options) {
  const Log log = find_session(storage, id);
  if (wall_clock() - log.summary.updated < *options.older_than || storage.store->is_owned(id) ||
      !is_over(log)) {
    return false;
  }
  // An age of 0 holds for a letter of any age.
  if (log.head.inbox.empty() || log.summary.status == Status::moved || *options.older_than == 0) {
    return true;
  }
  if (!options.dry_run) {
    date_letters(storage, id);
  }
  return false;
}

}  // namespace

void delete_session(const OpenStore& storage, const std::string& id) {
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
    leave_family(*storage.store, id, *family);
  }
}

Json verify_store(const OpenStore& storage, const std::string& id) {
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
  Json::Array reports;
  for (const std::string& session : ids) {
    const Soundness found = verify_session(*storage.store, session);
    reports.emplace_back(
        Json::Object{{"id", session},
                     {"sound", found.damage.empty()},
                     {"events", found.events},
                     {"last_good_turn", found.last_good_turn},
                     {"damage", Json::Array(found.damage.begin(), found.damage.end())}});
  }
  for (const Scope& scope : id.empty() && storage.store
                                ? storage.store->notes().scopes("", SIZE_MAX)
                                : std::vector<Scope>()) {
    const std::vector<std::string> damage = storage.store->notes().scope_damage(scope.name);
    reports.emplace_back(Json::Object{{"scope", scope.name},
                                      {"sound", damage.empty()},
                                      {"notes", scope.notes},
                                      {"damage", Json::Array(damage.begin(), damage.end())}});
  }
  return reports;
}

Json collect_garbage(OpenStore storage, const GcOptions& options) {
  Json::Array expired;
  if (!storage.store) {
    return Json::Object{
        {"expired", expired}, {"bytes_before", 0}, {"bytes_after", 0}, {"shrunk", false}};
  }
  const std::string data = storage.directory + "/data.mdb";
  // A database reclaims space by itself.
  const auto size = [&] { return storage.url.empty() ? fs::file_size(data) : 0; };
  const std::uintmax_t before = size();
  const Json sessions = options.older_than ? list_sessions(storage) : Json();
  for (const Json& session : sessions.items()) {
    const std::string& id = session["id"].text();
    if (session["status"].text() != "damaged" && has_expired(storage, id, options)) {
      expired.emplace_back(id);
      if (!options.dry_run) {
        delete_session(storage, id);
      }
    }
  }
  bool shrunk = false;
  if (!options.dry_run) {
    for (const std::string& id : storage.store->leftovers()) {
      if (!storage.store->is_owned(id)) {
        const Ownership owner = storage.store->own(id);
        if (!storage.store->head(id)) {
          storage.store->remove(owner);
        }
      }
    }
    delete_orphans(storage);
    shrunk = storage.url.empty() && local_store(storage).shrink();
    storage.store.reset();
  }
  return Json::Object{{"expired", std::move(expired)},
                      {"bytes_before", before},
                      {"bytes_after", size()},
                      {"shrunk", shrunk}};
}

void back_up_store(const OpenStore& storage, const std::string& directory) {
  if (is_url(directory)) {
    throw bad_input("a backup goes to a directory on this machine, and not to a URL");
  }
  if (store_exists(directory)) {
    throw bad_input(fmt::format("{} holds a store already; name a new directory", directory));
  }
  local_store(storage).back_up(fs::absolute(directory));
}

}  // namespace perdure
