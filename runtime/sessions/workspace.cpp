#include "runtime/sessions/workspace.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "checkpoints/workspace/file_recorder.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// The device is left out, as it differs between the machines that mount one network file system.
std::uint64_t identity_of(const std::string& directory) {
  struct statx status{};
  if (statx(AT_FDCWD, directory.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0) {
    return 0;
  }
  return checksum(
      fmt::format("{} {} {}", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec));
}

bool is_free(const std::string& path) {
  std::error_code refused;
  fs::create_directories(path, refused);
  return !refused && fs::is_empty(path, refused);
}

// An older copy may have every file, and also some that the session has removed since.
bool is_up_to_date(const std::string& directory, const Log& log, const Manifest& files) {
  std::error_code absent;
  bool is_same =
      fs::is_directory(directory, absent) && !FileRestorer(directory, files, {}).has_work();
  const auto is_gone = [&](const std::string& path) {
    const fs::file_status status = fs::symlink_status(fs::path(directory) / path, absent);
    return files.contains(path) || !fs::exists(status) || fs::is_directory(status) ||
           is_ignored_in(directory, path);
  };
  const auto look = [&](const Entry& entry, std::size_t) {
    is_same = is_same && std::ranges::all_of(std::get<FilesRecorded>(entry.event).removed, is_gone);
    return is_same;
  };
  scan(log, {1, log.head.seq}, look, {FilesRecorded::type});
  return is_same;
}

void restore(const OpenStore& storage, Journal& journal, const std::stop_token& stop) {
  const Session& session = journal.session();
  const Log log = find_session(storage, journal.id());
  const Manifest files = manifest_at(log, session.work.files.recorded_at);
  if (!is_free(session.config.workspace.path)) {
    if (is_up_to_date(session.config.workspace.path, log, files)) {
      return;
    }
    const std::string path =
        fmt::format("{}/{}-{}", workspaces_directory(storage), journal.id(), random_name(6));
    log_warning(fmt::format("{} is not the workspace that session {} had, so it goes on in {}",
                            session.config.workspace.path, journal.id(), path));
    journal.record(named_workspace(path), wall_clock());
    create_workspace(session.config.workspace);
  }
  FileRestorer restorer(session.config.workspace.path, files, {});
  restorer.restore(*storage.store, stop);
  restorer.keep();
}

}  // namespace

namespace fs = std::filesystem;

WorkspaceSet named_workspace(const std::string& path) {
  if (is_url(path)) {
    throw bad_input("a workspace is a directory on this machine, and not a URL");
  }
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path));
  return {resolved.has_filename() ? resolved : resolved.parent_path(), true};
}

void refuse_conflicts(const FileRestorer& files, const WorkspaceSet& workspace) {
  const std::set<std::string> paths(files.conflicts().begin(), files.conflicts().end());
  if (!paths.empty()) {
    throw bad_input(
        fmt::format(
            "{} has files that differ from the session's, and none is overwritten: {}. Nothing was "
            "changed; move them away",
            workspace.path, brief(join({paths.begin(), paths.end()}, ", "), 600)),
        ErrorCode::workspace_in_use);
  }
}

void commit_with_files(FileRestorer* files, const std::function<void()>& commit) {
  const auto keep = [files] {
    if (files != nullptr) {
      files->keep();
    }
  };
  try {
    commit();
  } catch (const Error& error) {
    // It may have been stored, and the session's next run would then record the files as removed.
    if (error.kind() == Error::Kind::unavailable) {
      keep();
    }
    throw;
  }
  keep();
}

void create_workspace(const WorkspaceSet& workspace) {
  std::error_code error;
  fs::create_directories(workspace.path, error);
  if (error) {
    throw bad_input(
        fmt::format("cannot use {} as the workspace: {}", workspace.path, error.message()));
  }
}

bool needs_restoring(const OpenStore& storage, const Journal& journal) {
  const Session& session = journal.session();
  const WorkspaceSet& workspace = session.config.workspace;
  return storage.store->is_shared() && workspace.named && journal.committed() > 0 &&
         (is_another_directory(storage, session) || identity_of(workspace.path) == 0);
}

void adopt_workspace(const OpenStore& storage, Journal& journal, const std::stop_token& stop) {
  const Session& session = journal.session();
  if (!storage.store->is_shared()) {
    return;
  }
  if (!session.config.workspace.named) {
    if (identity_of(session.config.workspace.path) == 0) {
      log_warning(fmt::format("{} is not on this machine, so the tools of session {} run in {}",
                              session.config.workspace.path, journal.id(),
                              fs::current_path().string()));
      journal.record(WorkspaceSet{fs::current_path()}, wall_clock());
    }
    return;
  }
  if (needs_restoring(storage, journal)) {
    restore(storage, journal, stop);
  }
  mark_workspace(storage, journal);
}

// One that has not been seen yet was named a moment ago.
bool is_another_directory(const OpenStore& storage, const Session& session) {
  return storage.store->is_shared() && session.work.files.directory != 0 &&
         identity_of(session.config.workspace.path) != session.work.files.directory;
}

void mark_workspace(const OpenStore& storage, Journal& journal) {
  const Session& session = journal.session();
  if (const std::uint64_t identity = identity_of(session.config.workspace.path);
      storage.store->is_shared() && session.config.workspace.named &&
      identity != session.work.files.directory) {
    journal.record(WorkspaceSeen{identity}, wall_clock());
  }
}

void detach(const OpenStore& storage, Journal journal, const std::stop_token& stop) {
  const Session& session = journal.session();
  adopt_workspace(storage, journal, stop);
  if (session.config.workspace.named) {
    if (auto changes = FileRecorder(journal, storage.directory, secrets_of(session.config.agent))
                           .changes(stop)) {
      journal.record(std::move(*changes), wall_clock());
    }
  }
  journal.commit();
}

}  // namespace perdure
