#include "runtime/sessions/workspace.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/workspace/copy.hpp"
#include "checkpoints/workspace/file_recorder.hpp"
#include "checkpoints/workspace/repositories.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/sessions/own_workspaces.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// A new volume has a lost+found.
bool is_blank(const std::string& directory) {
  std::error_code unreadable;
  fs::directory_iterator entry(directory, unreadable);
  throw_if_shortage("cannot read " + directory, unreadable.value());
  return !unreadable && std::all_of(entry, {}, [](const fs::directory_entry& child) {
    return child.path().filename() == "lost+found";
  });
}

bool has_file_tools(const Agent& agent) {
  return std::ranges::count(agent.tools, ToolKind::workspace, &Tool::kind) > 0 ||
         std::ranges::any_of(agent.subagents, [](const Subagent& subagent) {
           return has_file_tools(subagent.definition.agent);
         });
}

// Whether it is still where other sessions work, and may not stay. Without file tools or a named
// workspace it has no files, and its commands run where it began.
bool must_leave(const Session& session) {
  const WorkspaceSet& workspace = session.config.workspace;
  if (!workspace.user.empty()) {
    return workspace.user != session.work.user;
  }
  return !session.config.agent.share_workspace &&
         (workspace.kind == WorkspaceKind::apart ||
          (workspace.kind == WorkspaceKind::common && !session.work.user.empty())) &&
         (workspace.named || has_file_tools(session.config.agent));
}

// The check of an interrupted call has to find the workspace as the call left it, even if empty.
bool awaits_check(const Session& session) {
  return std::ranges::any_of(session.calls.open, [&](const Call& call) {
    const Tool* tool = find_tool(session.config.agent, call.tool);
    return call.started_at != 0 && tool != nullptr && !tool->check.words.empty();
  });
}

// An older copy may have every file, and also some that the session has deleted since.
bool is_up_to_date(const std::string& directory, const FileHistory& history) {
  return !FileRestorer(directory, history.files, {}).has_work() &&
         std::ranges::all_of(history.deleted, [&](const std::string& path) {
           std::error_code absent;
           const fs::file_status status = fs::symlink_status(fs::path(directory) / path, absent);
           return !fs::exists(status) || fs::is_directory(status) || is_ignored_in(directory, path);
         });
}

void require_directory(const Journal& journal, const std::string& path) {
  if (identity_of(path) == 0) {
    throw bad_input(fmt::format("the workspace {} does not exist", path),
                    ErrorCode::missing_workspace, {{"session", journal.id()}});
  }
}

void move_to_own(const OpenStore& storage, Journal& journal, const std::string& source) {
  WorkspaceSet own = own_workspace(storage, journal.id());
  own.source = source;
  journal.record(std::move(own), wall_clock());
}

void record_files(const OpenStore& storage, Journal& journal, const std::stop_token& stop) {
  if (auto changes =
          FileRecorder(journal, storage.directory, secrets_of(journal.session().config.agent))
              .changes(stop)) {
    journal.record(std::move(*changes), wall_clock());
    journal.commit();  // The next recorder starts from the stored log.
  }
}

// Leaves the session at a path where its missing files can be written. Others than Perdure decide
// what lies at a path that they named, and on one machine there is a person to ask.
void find_room(const OpenStore& storage, Journal& journal, const FileHistory& history) {
  const WorkspaceSet& workspace = journal.session().config.workspace;
  const std::string path = workspace.path;
  const bool is_made = workspace.kind == WorkspaceKind::made;
  const bool can_ask = !storage.store->is_shared() && !is_made && workspace.user.empty();
  if (can_ask) {
    require_directory(journal, path);
  }
  std::error_code refused;
  fs::create_directories(path, refused);
  if (!refused &&
      (is_blank(path) || FileRestorer::was_cut_short(path) || is_up_to_date(path, history) ||
       (!workspace.user.empty() && FileRestorer(path, history.files, {}).conflicts().empty()))) {
    return;
  }
  if (can_ask) {
    throw bad_input(
        fmt::format("{} was replaced by a directory that differs from the session's last "
                    "checkpoint. An empty workspace would get the session's files, and "
                    "this one is used as it is if it is named again",
                    path),
        ErrorCode::missing_workspace, {{"session", journal.id()}});
  }
  move_to_own(storage, journal, workspace.source);
  if (!is_made) {
    log_warning(fmt::format("{} is not the workspace that session {} had, so it goes on in {}",
                            path, journal.id(), workspace.path));
  }
}

void restore(const OpenStore& storage, Journal& journal, const std::stop_token& stop) {
  const Session& session = journal.session();
  const FileTotals before = session.work.files;
  const FileHistory history =
      before.recorded_at == 0
          ? FileHistory()
          : file_history_at(find_session(storage, journal.id()), before.recorded_at);
  find_room(storage, journal, history);
  const WorkspaceSet& workspace = session.config.workspace;
  create_workspace(workspace);
  const Manifest missing = FileRestorer::missing_from(workspace.path, history.files);
  FileRestorer restorer(workspace.path, missing, {});
  restorer.restore(*storage.store, stop);
  restorer.keep();
  if (!missing.empty() && before.directory != 0 && !storage.store->is_shared()) {
    log_warning(fmt::format(
        "{} lacked {} of the files of session {}, which were restored from its last checkpoint",
        workspace.path, missing.size(), journal.id()));
  }
  if (before.left_out_total > 0 && !missing.empty()) {
    log_warning(fmt::format(
        "the checkpoint left out {} files and folders, such as {}, so they were not restored",
        before.left_out_total,
        brief(before.left_out.empty() ? "" : before.left_out.front().path, 200)));
  }
  for (const std::string& folder : checkouts_in(history.repositories)) {
    if (std::error_code absent; !fs::exists(fs::path(workspace.path) / folder / ".git", absent)) {
      log_warning(fmt::format("a checkpoint has no commits, so {}.git was not restored", folder));
    }
  }
  mark_workspace(journal);
}

// Goes back to the workspace that the session last had on this machine, and updates that. It has
// the files that no checkpoint does, and a new one for each visit would fill the disk. Returns
// false, and changes nothing, if there is none or a file in it is in the way.
bool return_to_own(const OpenStore& storage, Journal& journal, const std::stop_token& stop) {
  const Log log = find_session(storage, journal.id());
  std::optional<WorkspaceSet> own;
  Seq left_at = 0;
  const auto note = [&](const Entry& entry, std::size_t) {
    const auto* set = std::get_if<WorkspaceSet>(&entry.event);
    if (set == nullptr) {
      own.reset();  // The paths so far are another session's, or came in a bundle.
    } else if (is_own_path(storage, log.id, set->path)) {
      own = *set;
      left_at = 0;
    } else if (left_at == 0) {
      left_at = entry.seq;
    }
    return true;
  };
  scan(log, {1, log.head.seq}, note, {WorkspaceSet::type, Forked::type, Imported::type});
  if (!own || left_at == 0 || identity_of(own->path) == 0) {
    return false;
  }
  const FileUpdate update =
      update_of(*own, file_history_at(log, left_at), file_history_at(log, log.head.seq));
  FileRestorer files(own->path, update.wanted, update.base);
  if (!files.conflicts().empty()) {
    return false;
  }
  files.restore(*storage.store, stop);
  files.keep();
  journal.record(std::move(*own), wall_clock());
  mark_workspace(journal);
  return true;
}

// Each machine and store has its own place for the workspaces that it makes and removes. The last
// one is copied if it is at hand, since it has more than a checkpoint does.
void bring_home(const OpenStore& storage, Journal& journal, const std::stop_token& stop) {
  const Session& session = journal.session();
  const WorkspaceSet last = session.config.workspace;
  const bool was_borrowing = is_borrowing(session);
  const bool is_at_hand = has_its_files(session);
  if (!is_at_hand && !was_borrowing && return_to_own(storage, journal, stop)) {
    return;
  }
  move_to_own(storage, journal, last.source);
  if (is_at_hand) {
    copy_workspace(last.path, session.config.workspace.path, storage.directory, stop);
    record_files(storage, journal, stop);
  } else if (!was_borrowing) {
    restore(storage, journal, stop);
  }
}

void adopt_unnamed(const OpenStore& storage, Journal& journal) {
  const WorkspaceSet& workspace = journal.session().config.workspace;
  if (storage.store->is_shared() && identity_of(workspace.path) == 0) {
    log_warning(fmt::format("{} is not on this machine, so the tools of session {} run in {}",
                            workspace.path, journal.id(), fs::current_path().string()));
    journal.record(WorkspaceSet{fs::current_path(), false, workspace.kind}, wall_clock());
  }
  require_directory(journal, workspace.path);
}

// Only a copy that Perdure keeps, of a source that has something in it, is put off. Files that the
// session has recorded may be in no other machine's source, so they are copied at once.
void adopt_borrowed(const OpenStore& storage, Journal& journal, const std::stop_token& stop) {
  const WorkspaceSet& workspace = journal.session().config.workspace;
  if (identity_of(workspace.path) == 0) {
    require_directory(journal, workspace.source);
  }
  if (workspace.kind != WorkspaceKind::made || is_blank(workspace.source) ||
      journal.session().work.files.count > 0) {
    stop_borrowing(storage, journal.session(), stop);
    record_files(storage, journal, stop);
  }
}

}  // namespace

WorkspaceSet named_workspace(const std::string& path) {
  if (is_url(path)) {
    throw bad_input("a workspace is a directory on this machine, and not a URL");
  }
  if (path.find(user_placeholder) != std::string::npos) {
    throw bad_input("{{user}} can be in a workspace's path only when a session begins");
  }
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path));
  return {resolved.has_filename() ? resolved : resolved.parent_path(), true, WorkspaceKind::chosen};
}

WorkspaceSet choose_workspace(const Input& input, const Definition& definition,
                              const std::string& user) {
  const std::string& named = input.workspace.empty() ? definition.workspace : input.workspace;
  const bool is_users = named.find(user_placeholder) != std::string::npos;
  if (is_users && user.empty()) {
    throw bad_input(fmt::format("each user of {} has a workspace, so a session needs a user",
                                definition.agent.name),
                    ErrorCode::missing_variable, {{"variable", "user"}});
  }
  WorkspaceSet workspace = named.empty()
                               ? WorkspaceSet{fs::current_path()}
                               : named_workspace(is_users ? user_folder(named, user) : named);
  workspace.kind = input.is_served && !is_users ? WorkspaceKind::apart : WorkspaceKind::common;
  workspace.user = is_users ? user : "";
  return workspace;
}

bool is_kept_apart(const Session& session) {
  const WorkspaceSet& workspace = session.config.workspace;
  return workspace.kind == WorkspaceKind::made || !workspace.user.empty() || must_leave(session);
}

FileUpdate update_of(const WorkspaceSet& workspace, FileHistory here, const FileHistory& later) {
  FileUpdate update{later.files, std::move(here.files)};
  const auto leave_unchanged = [&](const Manifest& files) {
    for (const auto& [path, entry] : files) {
      std::error_code absent;
      if (later.files.contains(path) && same_content(entry, later.files.at(path)) &&
          fs::exists(fs::symlink_status(fs::path(workspace.path) / path, absent))) {
        update.wanted.erase(path);
      }
    }
  };
  leave_unchanged(here.unrecorded);
  if (!workspace.user.empty()) {
    leave_unchanged(update.base);
  }
  update.base.merge(here.unrecorded);
  std::erase_if(update.base, [&](const auto& file) {
    return !update.wanted.contains(file.first) && !later.deleted.contains(file.first);
  });
  return update;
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
    // It may have been stored, and the session's next run would then find the files missing.
    if (error.kind() == Error::Kind::unavailable) {
      keep();
    }
    throw;
  }
  keep();
}

void create_workspace(const WorkspaceSet& workspace) {
  std::error_code error;
  if (workspace.user.empty()) {
    fs::create_directories(workspace.path, error);
  }
  if (error) {
    throw bad_input(
        fmt::format("cannot use {} as the workspace: {}", workspace.path, error.message()));
  }
}

void adopt_workspace(const OpenStore& storage, Journal& journal, const std::stop_token& stop) {
  const Session& session = journal.session();
  const WorkspaceSet& workspace = session.config.workspace;
  if (is_child(journal.id())) {
    return;  // It works where its root does.
  }
  if (must_leave(session)) {
    // Neither another user's folder is copied, nor a directory that has lost the session's files.
    // The session then gets what it has recorded.
    const bool is_copied = workspace.named && workspace.user.empty() &&
                           (session.work.files.count == 0 || has_its_files(session));
    move_to_own(storage, journal, is_copied ? workspace.path : "");
  } else if (workspace.kind == WorkspaceKind::made &&
             !is_own_path(storage, journal.id(), workspace.path)) {
    bring_home(storage, journal, stop);
  }
  if (!workspace.user.empty()) {
    open_user_folder(storage, workspace);
  }
  if (!workspace.named) {
    adopt_unnamed(storage, journal);
  } else if (is_borrowing(session)) {
    adopt_borrowed(storage, journal, stop);
  } else if (!has_its_files(session)) {
    restore(storage, journal, stop);
  } else if (session.work.files.directory == 0 && session.work.files.count > 0) {
    record_files(storage, journal,
                 stop);  // Before it is marked, so that nothing counts as deleted.
    mark_workspace(journal);
  } else if (storage.store->is_shared()) {
    mark_workspace(journal);
  }
}

// One that has not been seen yet was named a moment ago, and is taken as it has been prepared.
bool has_its_files(const Session& session) {
  const std::string& path = session.config.workspace.path;
  const FileTotals& files = session.work.files;
  const std::uint64_t identity = identity_of(path);
  const bool is_same = identity == files.directory;
  if (identity == 0 || (!is_same && files.directory != 0) || FileRestorer::was_cut_short(path)) {
    return false;
  }
  return files.count == 0 || !is_blank(path) || (is_same && awaits_check(session));
}

void finish_restoring(const Log& log, const Session& session) {
  const std::string& path = session.config.workspace.path;
  const FileTotals& files = session.work.files;
  if (files.directory != 0 && identity_of(path) == files.directory &&
      FileRestorer::was_cut_short(path)) {
    FileRestorer restorer(path, FileRestorer::missing_from(path, manifest_at(log, log.head.seq)),
                          {});
    restorer.restore(*log.store);
    restorer.keep();
  }
}

void mark_workspace(Journal& journal) {
  const Session& session = journal.session();
  if (const std::uint64_t identity = identity_of(session.config.workspace.path);
      identity != session.work.files.directory) {
    journal.record(WorkspaceSeen{identity}, wall_clock());
  }
}

void stop_borrowing(const OpenStore& storage, const Session& session, const std::stop_token& stop) {
  const WorkspaceSet& workspace = session.config.workspace;
  if (is_borrowing(session) && identity_of(workspace.source) != 0) {
    copy_workspace(workspace.source, workspace.path, storage.directory, stop);
  }
}

void detach(const OpenStore& storage, Journal journal, const std::stop_token& stop) {
  adopt_workspace(storage, journal, stop);
  if (journal.session().config.workspace.named) {
    record_files(storage, journal, stop);
  }
  journal.commit();
}

void detach_for_any_machine(const OpenStore& storage, Journal journal,
                            const std::stop_token& stop) {
  if (storage.store->is_shared()) {
    adopt_workspace(storage, journal, stop);
    stop_borrowing(storage, journal.session(), stop);
  }
  detach(storage, std::move(journal), stop);
}

}  // namespace perdure
