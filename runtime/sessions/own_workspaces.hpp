#pragma once

// The directories that keep sessions and users apart: those that Perdure makes for a session, and
// the folder that {{user}} names. These block, on any thread, and throw what the disk refuses.
//
//   STORE-workspaces/sessions/ID/RANDOM    a workspace of that session
//   STORE-workspaces/users/HASH/           a link to each folder of that user
//   STORE-workspaces/prefixes/             where users' folders lie; see user_folders.hpp

#include <string>
#include <string_view>
#include <vector>

#include "runtime/sessions/open_store.hpp"

namespace perdure {

inline constexpr std::string_view user_placeholder = "{{user}}";

// A new path for that session. Nothing is there yet, even if an earlier session had the id.
[[nodiscard]] WorkspaceSet own_workspace(const OpenStore& storage, const std::string& id);

// Whether it is where this machine and store keep that session's workspaces.
[[nodiscard]] bool is_own_path(const OpenStore& storage, const std::string& id,
                               const std::string& path);

// `pattern` with the user's name in place of {{user}}, spelt so that it is part of one file name,
// and the same for no two users.
[[nodiscard]] std::string user_folder(const std::string& pattern, const std::string& user);

// If `pattern` has {{user}}, keeps the folders that it names out of other sessions' copies and
// sandboxes from now on.
void note_user_folders(const OpenStore& storage, const std::string& pattern);

// Creates a user's folder if it is missing, and notes it for remove_user_folders(). Throws bad
// input if the name has led to the store or to other users' folders.
void open_user_folder(const OpenStore& storage, const WorkspaceSet& workspace);

// Removes all that Perdure made for the session on this machine. Call it as the session's owner,
// before its log is removed. The log may be damaged.
void remove_workspaces(const OpenStore& storage, const std::string& id);

// Removes those of sessions that no longer exist.
void remove_orphaned_workspaces(const OpenStore& storage);

// Removes the user's folders that Perdure created. It returns the others, which hold files that are
// not Perdure's to remove.
std::vector<std::string> remove_user_folders(const OpenStore& storage, const std::string& user);

}  // namespace perdure
