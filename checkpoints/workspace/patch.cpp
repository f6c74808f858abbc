#include "checkpoints/workspace/patch.hpp"

#include <filesystem>
#include <vector>

#include <fmt/format.h>
#include <unistd.h>

#include "checkpoints/git/git_command.hpp"
#include "checkpoints/packing.hpp"
#include "support/hash.hpp"
#include "support/os/files.hpp"

namespace perdure {
namespace {

constexpr std::uint64_t max_compared_bytes = std::uint64_t{1} << 30U;
constexpr std::size_t max_patch_bytes = std::size_t{64} << 20U;

// Git has no entry for an empty directory, and takes none below a .git.
std::vector<const FileEntry*> differing_files(const Manifest& files, const Manifest& other) {
  std::vector<const FileEntry*> differing;
  for (const auto& [path, entry] : files) {
    if (entry.kind != FileKind::directory &&
        ('/' + path + '/').find("/.git/") == std::string::npos &&
        !(other.contains(path) && same_content(entry, other.at(path)))) {
      differing.push_back(&entry);
    }
  }
  return differing;
}

std::string in_octal(std::string_view path) {
  std::string spelt;
  for (const unsigned char byte : path) {
    spelt += fmt::format("\\{:03o}", byte);
  }
  return spelt;
}

// As git-fast-import(1) describes it.
void write_commit(int stream, std::string_view branch, Store& store,
                  const std::vector<const FileEntry*>& files) {
  const auto put = [&](std::string_view bytes) { write_all(stream, "a temporary file", bytes); };
  put(fmt::format("commit refs/heads/{}\ncommitter <perdure> 0 +0000\ndata 0\n", branch));
  for (const FileEntry* file : files) {
    const char* mode = file->kind == FileKind::executable ? "100755" : "100644";
    put(fmt::format("M {} inline \"{}\"\ndata {}\n{}",
                    file->kind == FileKind::link ? "120000" : mode, in_octal(file->path),
                    file->size + file->target.size(), file->target));
    for (const std::string& hash : file->chunks) {
      put(decompress(store.blob(hash)));
    }
    put("\n");
  }
}

std::string diff_commits(const std::string& folder, int stream) {
  const GitDirectory directory = init_git_directory(folder);
  lseek(stream, 0, SEEK_SET);
  run_git(directory,
          {.words = {"fast-import", "--quiet"}, .input_file = stream, .timeout = long_git_timeout});
  std::string patch;
  const auto take = [&](std::string_view piece) {
    if (patch.append(piece).size() > max_patch_bytes) {
      throw bad_input("the patch is over the limit of 64 MiB; compare turns that are closer");
    }
  };
  run_git(directory,
          {.words = {"diff-tree", "--patch", "--binary", "before", "after"}, .on_output = take});
  return patch;
}

}  // namespace

std::string patch_between(Store& store, const Manifest& before, const Manifest& after,
                          const std::string& scratch) {
  const std::vector<const FileEntry*> old_files = differing_files(before, after);
  const std::vector<const FileEntry*> new_files = differing_files(after, before);
  if (old_files.empty() && new_files.empty()) {
    return {};
  }
  std::uint64_t bytes = 0;
  for (const auto* files : {&old_files, &new_files}) {
    for (const FileEntry* file : *files) {
      bytes += file->size;
    }
  }
  if (bytes > max_compared_bytes) {
    throw bad_input("the changed files are over the limit of 1 GiB for a patch");
  }
  const std::filesystem::path folder =
      std::filesystem::absolute(scratch) / (".perdure-patch-" + random_name(8));
  std::filesystem::create_directories(folder);
  std::error_code ignored;
  try {
    const Descriptor stream = temporary_file(folder);
    write_commit(stream.get(), "before", store, old_files);
    write_commit(stream.get(), "after", store, new_files);
    std::string patch = diff_commits(folder, stream.get());
    std::filesystem::remove_all(folder, ignored);
    return patch;
  } catch (...) {
    std::filesystem::remove_all(folder, ignored);
    throw;
  }
}

}  // namespace perdure
