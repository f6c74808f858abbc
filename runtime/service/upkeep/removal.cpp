#include "runtime/service/upkeep/removal.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include <fmt/format.h>

#include "checkpoints/catalog.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/kept_usage.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/note_store.hpp"
#include "checkpoints/outbox.hpp"
#include "runtime/memory/user_scopes.hpp"
#include "runtime/sessions/own_workspaces.hpp"
#include "support/error_codes.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// Only its sessions say which scopes an agent gives each user, and the notes outlive those.
void record_user_templates(Store& store, const std::string& id) {
  static_cast<void>(damage_in([&] {
    const std::optional<Log> log = open_log(store, id);
    if (const Session session = log ? load_state(*log) : Session(); is_trusted(session)) {
      store.notes().add_user_templates(user_templates_of(session.config.agent));
    }
  }));
}

void remove_unused_scripts(const OpenStore& storage) {
  std::error_code absent;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(scripts_directory(storage, ""), absent)) {
    const std::string id = entry.path().filename();
    if (!storage.store->is_owned(id) && std::ranges::count(storage.store->sessions(id), id) == 0) {
      fs::remove_all(entry.path());
    }
  }
}

}  // namespace

void remove_owned(const OpenStore& storage, const Ownership& owner) {
  Store& store = *storage.store;
  const std::string& id = owner.session;
  const std::optional<std::string> family = family_name(store, id);
  record_user_templates(store, id);
  keep_usage(store, daily_usage_of(store, id));
  fs::remove_all(scripts_directory(storage, id));
  if (!is_child(id)) {
    remove_workspaces(storage, id);
  }
  // The parent goes first: without its child, it would do that one's work again.
  store.remove(owner);
  remove_descendants(store, id);
  static_cast<void>(damage_in([&] { remove_webhooks_of(store, id); }));
  if (family) {
    forget_ended_families(store, family);
  }
}

void remove_remains(const OpenStore& storage) {
  Store& store = *storage.store;
  for (const std::string& id : store.leftovers()) {
    if (const std::optional<Ownership> owner = try_to_own(store, id); owner && !store.head(id)) {
      store.remove(*owner);
    }
  }
  const std::vector<std::string> ids = store.sessions("");
  for (const std::string& id : ids) {
    if (!std::ranges::binary_search(ids, root_of(id)) && !store.is_owned(root_of(id))) {
      store.remove(store.own(id));
    }
  }
  forget_ended_families(store);
  remove_orphans(store, all_webhooks(store));
  remove_unused_scripts(storage);
  remove_orphaned_workspaces(storage);
}

bool rewrite_store(const OpenStore& storage) {
  auto* local = dynamic_cast<LocalStore*>(storage.store.get());
  return local != nullptr && local->rewrite();
}

Error bytes_remain(const OpenStore& storage, const std::string& removed) {
  return {Error::Kind::owned,
          fmt::format("{} can no longer be read, but the bytes are still in {}, since another "
                      "process has it open",
                      removed, storage.directory),
          ErrorCode::store_in_use};
}

}  // namespace perdure
