#include "checkpoints/workspace/repository_recorder.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/git/git_state.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "checkpoints/workspace/repositories.hpp"
#include "support/hash.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

// 0 if one of its files has changed too recently to tell by.
std::uint64_t repository_stamp(const GitDirectory& directory) {
  std::uint64_t sum = 1;
  for (const std::filesystem::path& file : git_state_files(directory)) {
    if (struct stat status{}; lstat(file.c_str(), &status) == 0) {
      const std::uint64_t stamp = stamp_of(status);
      if (stamp == 0) {
        return 0;
      }
      sum = checksum(file.native(), sum ^ stamp);
    }
  }
  return sum;
}

}  // namespace

RepositoryRecorder::RepositoryRecorder(Journal& journal, const Secrets& secrets, Manifest recorded)
    : journal_(&journal), secrets_(&secrets), recorded_(std::move(recorded)) {}

Refusal RepositoryRecorder::look_at(const std::string& folder) {
  if (seen_.size() == max_repositories) {
    return fmt::format("the workspace has over {} repositories", max_repositories);
  }
  Reading& reading = readings_[folder];
  // Content is stored with an event, so a reading is only as good as what was recorded of it.
  const bool is_stored = std::ranges::all_of(
      reading.parts, [&](const auto& part) { return is_recorded(part.second); });
  if (reading.stamp == 0 || !is_stored || reading.stamp != repository_stamp(reading.directory)) {
    reading = read(folder);
  }
  if (!reading.refusal) {
    seen_.push_back(folder);
  }
  return reading.refusal;
}

RepositoryRecorder::Reading RepositoryRecorder::read(const std::string& folder) {
  const std::string& root = journal_->session().config.workspace.path;
  Reading reading;
  GitTexts parts;
  try {
    reading.directory = find_git_directory(root, root + '/' + folder);
    reading.stamp = repository_stamp(reading.directory);
    parts = parts_of(read_git_state(reading.directory, *secrets_));
  } catch (const Shortage&) {
    throw;
  } catch (const Error& error) {
    reading.refusal = error.what();
  }
  for (const auto& [name, text] : parts) {
    if (holds_secret(*secrets_, folder) || holds_secret(*secrets_, text)) {
      reading.refusal = fmt::format("a secret is in its {}", name);
      return reading;
    }
  }
  for (const auto& [name, text] : parts) {
    const FileEntry entry{
        .path = folder + ".git/" + name, .size = text.size(), .chunks = chunks_of(text)};
    if (!is_recorded(entry)) {
      for (std::size_t i = 0; i < entry.chunks.size(); ++i) {
        journal_->add_blob(entry.chunks[i],
                           std::string_view(text).substr(i * chunk_bytes, chunk_bytes));
      }
    }
    reading.parts[entry.path] = entry;
  }
  return reading;
}

bool RepositoryRecorder::is_recorded(const FileEntry& part) const {
  const auto found = recorded_.find(part.path);
  return found != recorded_.end() && found->second == part;
}

std::vector<FileEntry> RepositoryRecorder::changes() {
  Manifest now;
  for (const std::string& folder : seen_) {
    now.insert(readings_[folder].parts.begin(), readings_[folder].parts.end());
  }
  std::vector<FileEntry> changed;
  for (const auto& [path, entry] : now) {
    if (!is_recorded(entry)) {
      changed.push_back(entry);
    }
  }
  for (const auto& [path, entry] : recorded_) {
    if (!now.contains(path)) {
      changed.push_back({.path = path});
    }
  }
  recorded_ = std::move(now);
  return changed;
}

}  // namespace perdure
