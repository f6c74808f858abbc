// Erasing a user. What tells where the rest is goes last, so that it can be done again after a
// kill.

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "checkpoints/catalog.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/kept_usage.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/note_store.hpp"
#include "checkpoints/records.hpp"
#include "runtime/memory/user_scopes.hpp"
#include "runtime/service/types/tokens.hpp"
#include "runtime/service/upkeep/removal.hpp"
#include "runtime/service/upkeep/upkeep.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/own_workspaces.hpp"

namespace perdure {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_stop = 15s;
constexpr int most_rounds = 10;
constexpr std::size_t scopes_a_step = 1000;

constexpr const char* database_notice =
    "PostgreSQL keeps deleted rows in its files until VACUUM FULL has rewritten the tables, and "
    "samples of them until ANALYZE. Its write-ahead log keeps them until its segments are "
    "overwritten, and so do standbys, archives and earlier backups.";

// What can be read of a damaged log still counts.
bool was_ever_of(Store& store, const std::string& id, const std::string& user) {
  Session session;
  const auto look = [&](const Entry& entry, std::size_t) {
    apply_without_messages(session, entry);
    return session.work.user != user;
  };
  static_cast<void>(damage_in([&] {
    if (const std::optional<Log> log = open_log(store, id)) {
      scan(*log, {1, log->head.seq}, look);
    }
  }));
  return session.work.user == user;
}

// A session that was given to someone else has the user's history too, and so have its forks. No
// index knows those, so this looks at each log, and replays the few that name the user.
std::set<std::string> sessions_ever_of(Store& store, const std::string& user) {
  std::set<std::string> ids;
  for (const std::string& id : store.sessions("")) {
    bool is_named = false;
    const auto look = [&](const Entry& entry, std::size_t) {
      is_named = user_in(std::get<VariablesSet>(entry.event).variables) == user;
      return !is_named;
    };
    static_cast<void>(damage_in([&] {
      if (const std::optional<Log> log = is_child(id) ? std::nullopt : open_log(store, id)) {
        scan(*log, {1, log->head.seq}, look, {VariablesSet::type});
      }
    }));
    if (is_named && was_ever_of(store, id, user)) {
      ids.insert(id);
    }
  }
  return ids;
}

// The catalog also has those whose logs are too damaged to tell.
std::set<std::string> sessions_to_erase(Store& store, const std::string& user) {
  std::set<std::string> ids = sessions_ever_of(store, user);
  for (std::string& id : sessions_of_user(store, user)) {
    ids.insert(std::move(id));
  }
  return ids;
}

// Through its inbox, which reaches an owner in any process. One that is over already refuses.
void cancel(const OpenStore& storage, const std::string& id) {
  try {
    post_decision(storage, id, Cancelled{});
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::failed || error.kind() == Error::Kind::unavailable) {
      throw;
    }
  }
}

Ownership stop_and_own(const OpenStore& storage, const std::string& id) {
  const auto deadline = std::chrono::steady_clock::now() + time_to_stop;
  while (std::chrono::steady_clock::now() < deadline) {
    if (std::optional<Ownership> owner = try_to_own(*storage.store, id)) {
      return std::move(*owner);
    }
    cancel(storage, id);
    std::this_thread::sleep_for(50ms);
  }
  throw session_is_busy(id);
}

// In rounds, since a request that was under way can still start a session or a fork.
std::vector<std::string> erase_sessions(const OpenStore& storage, const std::string& user) {
  Store& store = *storage.store;
  std::set<std::string> erased;
  for (int round = 0;; ++round) {
    const std::set<std::string> ids = sessions_to_erase(store, user);
    if (ids.empty()) {
      return {erased.begin(), erased.end()};
    }
    if (round == most_rounds) {
      throw Error(Error::Kind::owned, "sessions of that user are still being started");
    }
    for (const std::string& id : ids) {
      if (store.is_owned(id)) {
        cancel(storage, id);
      }
    }
    for (const std::string& id : ids) {
      const Ownership owner = stop_and_own(storage, id);
      disown_calls(store, id);
      remove_owned(storage, owner);
      erased.insert(id);
    }
  }
}

std::vector<std::string> erase_scopes(NoteStore& notes, const std::string& user) {
  const std::vector<std::string> templates = notes.user_templates();
  std::vector<std::string> erased;
  for (std::vector<Scope> page = notes.scopes("", scopes_a_step); !page.empty();
       page = notes.scopes(page.back().name, scopes_a_step)) {
    for (const Scope& scope : page) {
      if (is_scope_of(scope.name, templates, user)) {
        notes.remove_scope(scope.name);
        erased.push_back(scope.name);
      }
    }
  }
  return erased;
}

}  // namespace

Erasure erase_user(const Requester& who, const EraseRequest& request) {
  const OpenStore& storage = who.storage;
  const std::string& user = request.user;
  if (user.empty()) {
    throw bad_input("the name of the user to erase is empty");
  }
  // To report success would hide a mistake in the store's name.
  if (!storage.store) {
    throw bad_input("there is no store in " + storage.directory);
  }
  revoke_tokens(*storage.store, user);
  Erasure erasure{.user = user, .sessions = erase_sessions(storage, user)};
  remove_remains(storage);
  disown_usage(*storage.store, user);
  erasure.scopes = erase_scopes(storage.store->notes(), user);
  storage.store->notes().remove_origin(kept_origin(user));
  erasure.kept_folders = remove_user_folders(storage, user);
  if (!storage.url.empty()) {
    erasure.notice = database_notice;
  } else if (!rewrite_store(storage)) {
    throw bytes_remain(storage, "that user's data");
  }
  return erasure;
}

}  // namespace perdure
