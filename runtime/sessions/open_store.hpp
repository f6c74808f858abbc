#pragma once

// Opening a store, and finding sessions in it by the ids that users give. An OpenStore outlives the
// logs and journals that come from it, and any thread may use it.

#include <memory>
#include <optional>
#include <string>

#include "checkpoints/journal.hpp"
#include "checkpoints/lmdb/store.hpp"
#include "checkpoints/reader.hpp"

namespace perdure {

// A store, and a directory on this machine for locks and unpacked scripts: for LMDB, its own.
struct OpenStore {
  std::string directory;
  std::unique_ptr<Store> store;  // Absent if there is none yet, and none was to be created.
  std::string url;               // Of a database. It may hold a password, so it is never shown.
};

// `locate` only says where the store is, for a backup, which must not touch a damaged one here.
enum class Intent { locate, read, change, create };

// An empty `location` means PERDURE_STORE, or else the user's data directory.
[[nodiscard]] OpenStore open_store(const std::string& location, Intent intent);

// Refuses an id that could not be a file name, a header or a word in a command.
void check_session_id(const std::string& id);

// Whether it is not a path on this machine.
[[nodiscard]] inline bool is_url(std::string_view location) {
  return location.find("://") != std::string_view::npos;
}

// Also refuses the form that subagents' ids have.
void check_new_id(const std::string& id);

// Nothing if someone has the session.
[[nodiscard]] std::optional<Ownership> try_to_own(Store& store, const std::string& id);

// For one who may create the session. If it does not exist, this removes the subagents that a
// killed deletion or a rescue may have left under its id.
[[nodiscard]] Ownership own_root(Store& store, const std::string& id);

// Throws bad input if `id` is a subagent's. The fact `operation` is `verb`.
void refuse_child(const std::string& id, std::string_view verb);

// Throws bad input, with the nearest id, if there is no such session.
[[nodiscard]] Log find_session(const OpenStore& storage, const std::string& id);

// The same without reading it, so that a damaged one passes.
void require_session(const OpenStore& storage, const std::string& id);

// For a session that must not exist yet. An empty id gets a random one.
[[nodiscard]] Journal new_journal(const OpenStore& storage, const std::string& id,
                                  Session start = {});

// Throws an `owned` Error if the session has moved.
void refuse_if_moved(const Session& session, const std::string& id);

// For the locks that show a call's processes to be alive. An owner that has lost the session and is
// frozen may never let go of its own, so each takeover has another file.
[[nodiscard]] std::string call_locks(const OpenStore& storage, const Ownership& owner);

// Where the session's scripts are unpacked, if they have to be.
[[nodiscard]] std::string scripts_directory(const OpenStore& storage, const std::string& id);

}  // namespace perdure
