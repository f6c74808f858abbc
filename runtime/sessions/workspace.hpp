#pragma once

// Chooses a session's workspace, and sees to it that the session's files are there. These use the
// disk, so they block, on any thread. One that takes a journal has it to itself meanwhile.

#include <functional>
#include <stop_token>
#include <string>

#include "checkpoints/reader.hpp"
#include "checkpoints/workspace/file_restorer.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "runtime/sessions/input.hpp"
#include "runtime/sessions/open_store.hpp"
#include "state/events.hpp"

namespace perdure {

// One that a person chose for one session, with the path absolute and its links resolved. It need
// not exist yet.
[[nodiscard]] WorkspaceSet named_workspace(const std::string& path);

// For a session that begins: the input's, or else the agent file's, or else the current directory.
// Throws bad input if it is a user's folder, and `user` is empty.
[[nodiscard]] WorkspaceSet choose_workspace(const Input& input, const Definition& definition,
                                            const std::string& user);

// Throws bad input if it is missing and cannot be made. A user's folder is left to the first run.
void create_workspace(const WorkspaceSet& workspace);

// Whether the session's files are kept from other sessions, in a place that no person chose.
[[nodiscard]] bool is_kept_apart(const Session& session);

// What a workspace has to become, and what in it may be replaced or removed.
struct FileUpdate {
  Manifest wanted;
  Manifest base;
};

// For a workspace that the session left at `here`. Only a file that the later history has, or saw
// deleted, is touched. One that went on changing here without being recorded stays as it is, unless
// that history has changed it too. In a user's folder that holds for every file, as the user's
// other sessions work there.
[[nodiscard]] FileUpdate update_of(const WorkspaceSet& workspace, FileHistory here,
                                   const FileHistory& later);

// Throws bad input that names the files in the way, if there are any.
void refuse_conflicts(const FileRestorer& files, const WorkspaceSet& workspace);

// Keeps the restored files, if any, unless `commit` surely failed.
void commit_with_files(FileRestorer* files, const std::function<void()>& commit);

// Readies the workspace before a run. A session that is served or has a user gets one of its own.
// One whose directory has come back empty, or is on another machine, gets the files of its last
// checkpoint. No file is overwritten: if another directory is at the path, the session goes on in a
// new one, or bad input is thrown if a person can be asked.
void adopt_workspace(const OpenStore& storage, Journal& journal, const std::stop_token& stop = {});

// Whether the directory at the path of its named workspace is the one that has its files.
[[nodiscard]] bool has_its_files(const Session& session);

// Clears up after a process that died as it restored the session's files, and writes those that are
// missing. Call it as the session's owner.
void finish_restoring(const Log& log, const Session& session);

// Records that the directory at the path has the session's files.
void mark_workspace(Journal& journal);

// For a session that leaves this machine: makes its copy now, if it has only read the source so
// far.
void stop_borrowing(const OpenStore& storage, const Session& session,
                    const std::stop_token& stop = {});

// Commits the session with its files as they are now, for a worker to run.
void detach(const OpenStore& storage, Journal journal, const std::stop_token& stop = {});

// The same, for a worker that may not have this machine's directories.
void detach_for_any_machine(const OpenStore& storage, Journal journal,
                            const std::stop_token& stop = {});

}  // namespace perdure
