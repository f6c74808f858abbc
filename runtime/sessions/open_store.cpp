#include "runtime/sessions/open_store.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include <fmt/format.h>

#include "checkpoints/catalog.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/postgres/store.hpp"
#include "runtime/memory/notes.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string data_directory() {
  if (const std::string data = environment("XDG_DATA_HOME"); data.starts_with('/')) {
    return data + "/perdure";
  }
  if (const std::string home = environment("HOME"); !home.empty()) {
    return home + "/.local/share/perdure";
  }
  throw bad_input("HOME is not set, so there is no usual place for a store",
                  ErrorCode::no_store_location);
}

std::string private_directory(const std::string& path) {
  std::filesystem::create_directories(path);
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  return std::filesystem::canonical(path);  // As workspaces are, with which it is compared.
}

std::vector<std::string> recent_ids(Store& store) {
  std::vector<std::string> ids;
  find_sessions(store, {}, {}, [&](const Listed& listed) {
    ids.push_back(listed.session);
    return ids.size() < 200;
  });
  return ids;
}

Error no_such_session(const OpenStore& storage, const std::string& id) {
  const std::string hint = storage.store ? did_you_mean(id, recent_ids(*storage.store)) : "";
  return bad_input(fmt::format("there is no session '{}' in {}{}", id,
                               storage.url.empty() ? storage.directory : "the database", hint),
                   ErrorCode::no_such_session, {{"session", id}});
}

OpenStore open_location(const std::string& location, Intent intent) {
  std::string chosen = location.empty() ? environment("PERDURE_STORE") : location;
  chosen = chosen.empty() ? data_directory() : chosen;
  if (chosen.starts_with("postgresql://") || chosen.starts_with("postgres://")) {
    const std::string directory =
        private_directory(data_directory() + "-postgres/" + digest(chosen).substr(0, 16));
    OpenStore storage{.directory = directory, .url = chosen};
    if (intent != Intent::locate) {
      const TermsOf terms_of = [](const Note& note) { return new_note(note, {}).terms; };
      storage.store = open_postgres_store(chosen, lock_file_of(directory), terms_of);
    }
    return storage;
  }
  if (is_url(chosen)) {
    throw bad_input("a store is a directory, or a URL that starts with postgresql://");
  }
  OpenStore storage{std::filesystem::weakly_canonical(std::filesystem::absolute(chosen))};
  if (intent == Intent::create || (intent != Intent::locate && store_exists(storage.directory))) {
    storage.store =
        open_lmdb_store(storage.directory, intent == Intent::read ? Access::read : Access::write);
  }
  return storage;
}

}  // namespace

OpenStore open_store(const std::string& location, Intent intent) {
  OpenStore storage = open_location(location, intent);
  if (storage.store && intent != Intent::read) {
    // A damaged store has to open too, so that what is damaged can be deleted.
    static_cast<void>(damage_in([&] { ensure_ledger(*storage.store); }));
  }
  // Any command migrates a database.
  if (storage.store && (intent != Intent::read || !storage.url.empty())) {
    static_cast<void>(damage_in([&] { ensure_catalog(*storage.store); }));
  }
  return storage;
}

void check_session_id(const std::string& id) {
  const auto allowed = [](char c) {
    return is_alphanumeric(c) || c == '_' || c == '-' || c == '.' || c == ':';
  };
  const std::string root = root_of(id);
  if (root.empty() || root.size() > 128 || id.size() > 250 || id[0] == '.' || id[0] == '-' ||
      !std::ranges::all_of(id, allowed)) {
    throw bad_input(
        fmt::format("'{}' is not a session id: use 1 to 128 of the letters A-Z, digits, "
                    "'_', '-' and '.', and start with neither of the last two",
                    brief(id, 140)));
  }
}

void check_new_id(const std::string& id) {
  check_session_id(id);
  if (is_child(id)) {
    throw bad_input(fmt::format("'{}' is not a session id: only a subagent's has a colon", id));
  }
}

std::optional<Ownership> try_to_own(Store& store, const std::string& id) {
  try {
    return store.own(id);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::owned) {
      throw;
    }
    return std::nullopt;
  }
}

Ownership own_root(Store& store, const std::string& id) {
  check_new_id(id);
  Ownership owner = store.own(id);
  if (!store.head(id)) {
    remove_descendants(store, id);
  }
  return owner;
}

void refuse_child(const std::string& id, std::string_view verb) {
  if (is_child(id)) {
    throw bad_input(fmt::format("session {} is a subagent, and goes with its parent", id),
                    ErrorCode::is_subagent,
                    {{"root", root_of(id)}, {"operation", std::string(verb)}});
  }
}

Log find_session(const OpenStore& storage, const std::string& id) {
  check_session_id(id);
  std::optional<Log> log = storage.store ? open_log(*storage.store, id) : std::nullopt;
  if (!log) {
    throw no_such_session(storage, id);
  }
  return std::move(*log);
}

void require_session(const OpenStore& storage, const std::string& id) {
  check_session_id(id);
  if (!storage.store || std::ranges::count(storage.store->sessions(id), id) == 0) {
    throw no_such_session(storage, id);
  }
}

Journal new_journal(const OpenStore& storage, const std::string& id, Session start) {
  const std::string name = id.empty() ? random_name(8) : id;
  Ownership owner = own_root(*storage.store, name);
  if (storage.store->head(name)) {
    throw bad_input(fmt::format("session {} is already in this store", name),
                    ErrorCode::session_exists, {{"session", name}});
  }
  return {*storage.store, std::move(owner), std::move(start)};
}

void refuse_if_moved(const Session& session, const std::string& id) {
  if (const std::string& url = session.lifecycle.move.to; !url.empty()) {
    throw Error(Error::Kind::owned, fmt::format("session {} was moved to {}", id, url),
                ErrorCode::session_sent, {{"session", id}, {"url", url}});
  }
  if (session.lifecycle.moved) {
    throw Error(Error::Kind::owned,
                fmt::format("session {} has moved away, and goes on where it is imported", id),
                ErrorCode::session_moved, {{"session", id}});
  }
}

std::string scripts_directory(const OpenStore& storage, const std::string& id) {
  return storage.directory + "/scripts/" + root_of(id) + (is_child(id) ? "/" + id : "");
}

std::string call_locks(const OpenStore& storage, const Ownership& owner) {
  return lock_file_of(storage.directory) +
         (owner.takeovers == 0 ? "" : "." + std::to_string(owner.takeovers));
}

}  // namespace perdure
