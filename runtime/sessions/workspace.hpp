#pragma once

// Chooses and makes a session's workspace, and brings it to another machine. These use the disk, on
// any thread.

#include <functional>
#include <stop_token>
#include <string>

#include "checkpoints/workspace/file_restorer.hpp"
#include "runtime/sessions/open_store.hpp"
#include "state/events.hpp"

namespace perdure {

// With the path absolute and its links resolved. It need not exist yet.
[[nodiscard]] WorkspaceSet named_workspace(const std::string& path);

// Throws bad input if it is missing and cannot be made.
void create_workspace(const WorkspaceSet& workspace);

// Throws bad input that names the files in the way, if there are any.
void refuse_conflicts(const FileRestorer& files, const WorkspaceSet& workspace);

// Keeps the restored files, if any, unless `commit` surely failed.
void commit_with_files(FileRestorer* files, const std::function<void()>& commit);

// A session in a shared store can find itself on a machine that has never seen its workspace. These
// block, on any thread, and their caller has the journal to itself meanwhile.

// Leaves the session in the directory that it last worked in, if that is here, and else in one with
// the files of its last checkpoint. No file is overwritten: if another directory is at its path, it
// gets a new one.
void adopt_workspace(const OpenStore& storage, Journal& journal, const std::stop_token& stop = {});

// Whether that has to read or write the files. If not, it is quick.
[[nodiscard]] bool needs_restoring(const OpenStore& storage, const Journal& journal);

// Whether what is at the path of its named workspace is not what it last worked in.
[[nodiscard]] bool is_another_directory(const OpenStore& storage, const Session& session);

// Records that the directory at that path, on this machine, has the session's files.
void mark_workspace(const OpenStore& storage, Journal& journal);

// Commits the session with its files as they are now, for a worker to run.
void detach(const OpenStore& storage, Journal journal, const std::stop_token& stop = {});

}  // namespace perdure
