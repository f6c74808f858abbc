#include "runtime/service/upkeep/upkeep.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/note_store.hpp"
#include "checkpoints/records.hpp"
#include "checkpoints/verify.hpp"
#include "runtime/service/types/age.hpp"
#include "runtime/service/upkeep/expiry.hpp"
#include "runtime/service/upkeep/removal.hpp"
#include "runtime/sessions/branches.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// A database reclaims space by itself.
std::uint64_t file_bytes(const OpenStore& storage) {
  return storage.url.empty() ? fs::file_size(storage.directory + "/data.mdb") : 0;
}

bool has_deleted_bytes(const OpenStore& storage) {
  auto* local = dynamic_cast<LocalStore*>(storage.store.get());
  return local != nullptr && local->has_deleted_bytes();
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
  const std::vector<std::string> branches = branches_of(*storage.store, id);
  for (const std::string& branch : branches) {
    if (storage.store->is_owned(branch)) {
      throw session_is_busy(branch);
    }
  }
  // They go first, since only the chat leads to them.
  for (const std::string& branch : branches) {
    remove_owned(storage, storage.store->own(branch));
  }
  remove_owned(storage, owner);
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
  if (expires) {
    result.expired = expire_sessions(who, age, request.dry_run);
  }
  if (!request.dry_run) {
    remove_remains(storage);
    result.shrunk = rewrite_store(storage);
    if (!result.shrunk && has_deleted_bytes(storage)) {
      throw bytes_remain(storage, "what has been deleted or has expired");
    }
  }
  result.bytes_after = file_bytes(storage);
  return result;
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
