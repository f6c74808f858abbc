#include "checkpoints/workspace/manifest.hpp"

#include <array>
#include <cerrno>
#include <filesystem>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "checkpoints/packing.hpp"
#include "support/hash.hpp"
#include "support/os/files.hpp"
#include "support/os/shortage.hpp"
#include "support/time.hpp"

namespace perdure {

namespace fs = std::filesystem;

// A file that changed just now could change again within the same tick of its clock, unseen.
std::uint64_t stamp_of(const struct stat& status) {
  const Milliseconds tick = status.st_ctim.tv_nsec == 0 ? 2000 : 20;
  const Milliseconds changed =
      (status.st_ctim.tv_sec * 1000) + (status.st_ctim.tv_nsec / 1'000'000);
  if (wall_clock() - changed < tick) {
    return 0;
  }
  const std::array<std::int64_t, 6> facts = {static_cast<std::int64_t>(status.st_ino),
                                             status.st_size,
                                             status.st_ctim.tv_sec,
                                             status.st_ctim.tv_nsec,
                                             status.st_mtim.tv_sec,
                                             status.st_mtim.tv_nsec};
  return checksum({reinterpret_cast<const char*>(facts.data()), sizeof facts});
}

std::vector<std::string> chunks_of(std::string_view content) {
  std::vector<std::string> chunks;
  for (std::size_t at = 0; at < content.size(); at += chunk_bytes) {
    chunks.push_back(digest(content.substr(at, chunk_bytes)));
  }
  return chunks;
}

std::string content_of(Store& store, const FileEntry& entry) {
  std::string content;
  for (const std::string& hash : entry.chunks) {
    content += decompress(store.blob(hash));
  }
  return content;
}

Manifest manifest_at(const Log& log, Seq last) { return file_history_at(log, last).files; }

FileHistory file_history_at(const Log& log, Seq last) {
  FileHistory history;
  const auto add = [&](const Entry& entry, std::size_t) {
    apply_changes(history, std::get<FilesRecorded>(entry.event));
    return true;
  };
  scan(log, {1, last}, add, {FilesRecorded::type});
  return history;
}

void apply_changes(FileHistory& history, const FilesRecorded& changes) {
  for (const std::string& path : changes.removed) {
    history.unrecorded.insert(history.files.extract(path));
  }
  for (const std::string& path : changes.deleted) {
    if (history.unrecorded.erase(path) > 0) {
      history.deleted.insert(path);
    }
  }
  for (const FileEntry& entry : changes.changed) {
    history.unrecorded.erase(entry.path);
    history.deleted.erase(entry.path);
    history.files[entry.path] = entry;
  }
  for (const FileEntry& part : changes.repositories) {
    history.repositories[part.path] = part;
    if (part.size == 0) {
      history.repositories.erase(part.path);
    }
  }
}

// The device is left out, as it differs between the machines that mount one network file system.
std::uint64_t identity_of(const std::string& directory) {
  struct statx status{};
  if (statx(AT_FDCWD, directory.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0 ||
      !S_ISDIR(status.stx_mode)) {
    return 0;
  }
  return checksum(
      fmt::format("{} {} {}", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec));
}

bool is_borrowing(const Session& session) {
  const WorkspaceSet& workspace = session.config.workspace;
  return workspace.named && !workspace.source.empty() && session.work.files.directory == 0;
}

bool is_gone(const std::string& root, const std::string& path) {
  struct stat status{};
  return lstat((root + '/' + path).c_str(), &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

std::optional<FileEntry> entry_from(const std::string& root, const std::string& path,
                                    const struct stat& status) {
  if (S_ISREG(status.st_mode)) {
    return FileEntry{
        .path = path,
        .kind = (status.st_mode & S_IXUSR) != 0 ? FileKind::executable : FileKind::file,
        .size = static_cast<std::uint64_t>(status.st_size),
        .stamp = stamp_of(status)};
  }
  if (S_ISLNK(status.st_mode)) {
    const fs::path link = fs::path(root) / path;
    std::error_code gone;
    fs::path target = fs::read_symlink(link, gone);
    if (target.string().starts_with(root + '/')) {
      target = target.lexically_relative(link.parent_path());
    }
    return FileEntry{.path = path, .kind = FileKind::link, .target = target};
  }
  return S_ISDIR(status.st_mode) ? std::optional(FileEntry{path, FileKind::directory})
                                 : std::nullopt;
}

bool read_chunks(const std::string& file, const std::function<bool(std::string_view)>& take) {
  // It may have become a link or a pipe since it was looked at.
  const Descriptor source(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!source) {
    throw_if_shortage("cannot read " + file);
  }
  static thread_local std::string buffer(chunk_bytes, '\0');
  for (std::size_t filled = 0;;) {
    const ssize_t count =
        source ? TEMP_FAILURE_RETRY(read(source.get(), &buffer[filled], chunk_bytes - filled)) : -1;
    if (count < 0) {
      throw bad_input(system_failure("cannot read " + file).what());
    }
    filled += count;
    if (count == 0 || filled == chunk_bytes) {
      if (filled > 0 && !take({buffer.data(), filled})) {
        return false;
      }
      if (count == 0) {
        return true;
      }
      filled = 0;
    }
  }
}

void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) {
    throw Error(Error::Kind::failed, "the work on the workspace was given up");
  }
}

std::optional<FileEntry> entry_on_disk(const std::string& root, const std::string& path) {
  const std::string file = root + '/' + path;
  struct stat status{};
  if (lstat(file.c_str(), &status) != 0) {
    return std::nullopt;
  }
  // A pipe or a device equals nothing that a manifest can hold.
  FileEntry entry = entry_from(root, path, status).value_or(FileEntry{path, FileKind::link});
  if (S_ISREG(status.st_mode)) {
    read_chunks(file, [&](std::string_view chunk) {
      entry.chunks.push_back(digest(chunk));
      return true;
    });
  }
  return entry;
}

}  // namespace perdure
