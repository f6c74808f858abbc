#include "checkpoints/workspace/repositories.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <unistd.h>

#include "checkpoints/git/git_objects.hpp"
#include "checkpoints/git/git_update.hpp"
#include "checkpoints/workspace/file_recorder.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view git_folder = ".git/";

// The folder of a part's checkout, and the part's name.
std::pair<std::string, std::string> split_part(const std::string& path) {
  const std::size_t at = ('/' + path).find("/.git/");
  PERDURE_CHECK(at != std::string::npos);
  return {path.substr(0, at), path.substr(at + git_folder.size())};
}

GitState stored_state(Store& store, const Manifest& parts, const std::string& folder) {
  GitTexts texts;
  for (const auto& [path, entry] : parts) {
    if (const auto [checkout, name] = split_part(path); checkout == folder) {
      texts[name] = content_of(store, entry);
    }
  }
  return state_from(texts);
}

// The message of the bad input that `work` throws, as when Git fails.
Refusal git_refusal(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::bad_input) {
      throw;
    }
    return error.what();
  }
}

// A link on the way could lead to another checkout.
bool is_real_folder(const std::string& root, const std::string& folder) {
  std::error_code absent;
  const fs::path place = fs::canonical(root + '/' + folder, absent);
  return !absent && place / "" == fs::canonical(root, absent) / folder;
}

// A path that came in a bundle is not read.
bool can_read_workspace(const Session& session) {
  return is_trusted(session) || session.config.placed_here;
}

// Its tools may be kept from files that Perdure can read, such as those of other users.
bool is_confined(const Session& session) {
  const WorkspaceSet& workspace = session.config.workspace;
  return workspace.kind == WorkspaceKind::made || !workspace.user.empty() ||
         std::ranges::any_of(session.config.agent.tools, &Tool::sandbox);
}

GitDirectory repository_with(const Session& session, const std::string& folder,
                             const GitState& state) {
  const std::string& root = session.config.workspace.path;
  if (!can_read_workspace(session) || !is_real_folder(root, folder)) {
    throw bad_input("its workspace is not at hand");
  }
  GitDirectory directory = find_git_directory(root, root + '/' + folder);
  if (is_confined(session) && borrows_objects(directory)) {
    throw bad_input("it borrows objects from another repository");
  }
  const GitObjects needed = needed_objects(state);
  if (present_objects(directory, needed).size() < needed.size()) {
    throw bad_input("it no longer has the commits and files of that turn");
  }
  return directory;
}

void warn_of_staying(const std::string& folder, const std::string& reason) {
  log_warning(fmt::format("the Git repository {}.git stays behind: {}", folder, reason));
}

Error secret_in_files(const std::vector<std::string>& paths, std::string_view advice) {
  return bad_input(fmt::format("Git tracks a secret of the agent in {}. Nothing was exported; {}",
                               brief(join(paths, ", "), 600), advice));
}

void refuse_tracked_secrets(const Session& session) {
  std::vector<std::string> paths;
  for (const LeftOut& file : session.work.files.left_out) {
    std::error_code absent;
    if (file.reason == tracked_with_a_secret && can_read_workspace(session) &&
        fs::exists(session.config.workspace.path + '/' + file.path, absent)) {
      paths.push_back(file.path);
    }
  }
  if (!paths.empty()) {
    throw secret_in_files(paths, "take the secret out, or name the file in .perdureignore");
  }
}

// What every state of each repository has named, by its folder.
std::map<std::string, GitObjects> objects_of_all_turns(const Log& log) {
  std::map<std::string, GitObjects> objects;
  std::set<std::pair<std::string, std::vector<std::string>>> known;
  const auto add = [&](const Entry& entry, std::size_t) {
    for (const FileEntry& part : std::get<FilesRecorded>(entry.event).repositories) {
      if (known.emplace(part.path, part.chunks).second) {
        const auto [folder, name] = split_part(part.path);
        objects[folder].merge(named_objects(state_from({{name, content_of(*log.store, part)}})));
      }
    }
    return true;
  };
  scan(log, {1, log.head.seq}, add, {FilesRecorded::type});
  return objects;
}

Descriptor new_pack(const GitDirectory& directory, const GitObjects& tips,
                    const std::string& scratch) {
  Descriptor pack = temporary_file(scratch);
  write_pack(directory, tips, pack.get());
  return pack;
}

// Rewriting the history is how a secret is taken out, so an earlier turn's never stops an export.
Descriptor pack_without_secrets(const GitDirectory& directory, const std::string& folder,
                                const GitObjects& latest, GitObjects all, const Secrets& secrets,
                                const std::string& scratch) {
  if (std::vector<std::string> paths = objects_with_secrets(directory, secrets, latest);
      !paths.empty()) {
    for (std::string& path : paths) {
      path = redact(secrets, folder + path);
    }
    throw secret_in_files(paths,
                          "take it out of the history, the index and the stash, or leave the "
                          "repository behind by naming .git in .perdureignore");
  }
  Descriptor pack;
  const Refusal refusal = git_refusal([&] {
    all = present_objects(directory, all);
    if (all.size() > latest.size() &&
        !objects_with_secrets(directory, secrets, all, latest).empty()) {
      throw bad_input("they hold a secret");
    }
    pack = new_pack(directory, all, scratch);
  });
  if (refusal) {
    pack = new_pack(directory, latest, scratch);
    log_warning(fmt::format("the commits that {}.git had only in earlier turns stay behind: {}",
                            folder, *refusal));
  }
  return pack;
}

// As paths below `folder`.
std::vector<std::string> left_out_of(const std::string& folder,
                                     const std::vector<LeftOut>& left_out) {
  std::vector<std::string> paths;
  for (const LeftOut& file : left_out) {
    if (file.path.starts_with(folder)) {
      paths.push_back(file.path.substr(folder.size()));
    }
  }
  return paths;
}

}  // namespace

std::vector<std::string> checkouts_in(const Manifest& parts) {
  std::set<std::string> folders;
  for (const auto& [path, entry] : parts) {
    folders.insert(split_part(path).first);
  }
  return {folders.begin(), folders.end()};
}

GitPacks pack_for_export(const Log& log, const Secrets& secrets, const std::string& scratch) {
  const Session session = load_state(log);
  refuse_tracked_secrets(session);
  const Manifest parts = file_history_at(log, log.head.seq).repositories;
  GitPacks packs;
  if (parts.empty()) {
    return packs;
  }
  std::map<std::string, GitObjects> all = objects_of_all_turns(log);
  for (const std::string& folder : checkouts_in(parts)) {
    const GitState state = stored_state(*log.store, parts, folder);
    GitDirectory directory;
    if (const Refusal refusal =
            git_refusal([&] { directory = repository_with(session, folder, state); })) {
      warn_of_staying(folder, *refusal);
      continue;
    }
    packs[folder] =
        pack_without_secrets(directory, folder, present_objects(directory, named_objects(state)),
                             std::move(all[folder]), secrets, scratch);
  }
  return packs;
}

GitPacks pack_for_fork(Store& store, const Session& parent, const Manifest& parts,
                       const std::string& scratch) {
  GitPacks packs;
  for (const std::string& folder : checkouts_in(parts)) {
    const GitState state = stored_state(store, parts, folder);
    const Refusal refusal = git_refusal([&] {
      const GitDirectory directory = repository_with(parent, folder, state);
      packs[folder] =
          new_pack(directory, present_objects(directory, named_objects(state)), scratch);
    });
    if (refusal) {
      warn_of_staying(folder, *refusal);
    }
  }
  return packs;
}

bool has_repositories(const std::string& root, const Manifest& parts) {
  GitTexts found;
  const Refusal refusal = git_refusal([&] {
    for (const std::string& folder : checkouts_in(parts)) {
      const GitDirectory directory = find_git_directory(root, root + '/' + folder);
      for (auto& [name, text] : parts_of(read_git_state(directory, {}))) {
        found[folder + ".git/" + name] = std::move(text);
      }
    }
  });
  return !refusal && found.size() == parts.size() &&
         std::ranges::all_of(parts, [&](const auto& part) {
           return chunks_of(text_named(found, part.first)) == part.second.chunks;
         });
}

RepositoryRestorer::RepositoryRestorer(Store& store, std::string root, const Manifest& wanted,
                                       const Manifest& base, const GitPacks& packs)
    : root_(std::move(root)) {
  for (const std::string& folder : checkouts_in(wanted)) {
    if (!packs.contains(folder)) {
      log_warning(fmt::format("the files come without their Git repository, {}.git", folder));
    }
  }
  for (const auto& packed : packs) {
    const std::string& folder = packed.first;
    Job job{.folder = folder,
            .pack = packed.second.get(),
            .wanted = stored_state(store, wanted, folder)};
    const std::string place = root_ + '/' + folder + ".git";
    if (std::error_code absent;
        !is_real_folder(root_, folder) || !fs::exists(fs::symlink_status(place, absent))) {
      jobs_.push_back(std::move(job));
      continue;
    }
    GitMerge merge;
    throw_if_refused(git_refusal([&] {
                       job.existing = find_git_directory(root_, root_ + '/' + folder);
                       job.here = read_git_state(*job.existing, {});
                       merge = merge_git_states(*job.existing, stored_state(store, base, folder),
                                                job.here, job.wanted);
                     }),
                     fmt::format("cannot use {} for the session's repository: ", place));
    if (!merge.conflicts.empty()) {
      throw bad_input(
          fmt::format("the repository {} differs from the session's, and nothing in it is "
                      "overwritten: {}. Nothing was changed",
                      place, brief(join(merge.conflicts, ", "), 600)),
          ErrorCode::workspace_in_use);
    }
    job.wanted = std::move(merge.state);
    if (job.wanted != job.here) {
      jobs_.push_back(std::move(job));
    }
  }
}

void RepositoryRestorer::restore(FileRestorer& files, const std::vector<LeftOut>& left_out) {
  for (Job& job : jobs_) {
    const std::string checkout = root_ + '/' + job.folder;
    const Refusal refusal = git_refusal([&] {
      if (!is_real_folder(root_, job.folder)) {
        throw bad_input("its folder is not among the session's files");
      }
      if (!job.existing) {
        create_repository(fs::canonical(checkout), job.wanted, job.pack,
                          left_out_of(job.folder, left_out));
        files.undo_with([made = checkout + ".git"] {
          std::error_code ignored;
          fs::remove_all(made, ignored);
        });
        return;
      }
      add_pack(*job.existing, job.pack, is_partial_clone(job.wanted.settings));
      keep_unmerged_refs(*job.existing, job.here, job.wanted);
      files.undo_with([directory = *job.existing, before = job.here] {
        try {
          write_git_state(directory, read_git_state(directory, {}), before);
        } catch (const std::exception& error) {
          log_warning(fmt::format("cannot put {} back as it was: {}", directory.own, error.what()));
        }
      });
      write_git_state(*job.existing, job.here, job.wanted);
    });
    if (refusal) {
      throw bad_input(
          fmt::format("cannot restore the session's Git repository {}.git: {}. Nothing was changed",
                      checkout, *refusal));
    }
  }
  if (!jobs_.empty() && syncfs(open_to_read(root_).get()) != 0) {
    throw system_failure("cannot sync " + root_);
  }
}

}  // namespace perdure
