#pragma once

// A session in a shared store can find itself on a machine that has never seen its workspace. These
// block, on any thread, and their caller has the journal to itself meanwhile.

#include <stop_token>

#include "runtime/sessions/open_store.hpp"

namespace perdure {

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
