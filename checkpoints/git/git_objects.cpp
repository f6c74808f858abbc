#include "checkpoints/git/git_objects.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <set>

#include <unistd.h>

#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string id_lines(const GitObjects& objects, const std::string& prefix = {}) {
  std::string text;
  for (const auto& [id, path] : objects) {
    text += prefix + id + '\n';
  }
  return text;
}

// Takes what `git cat-file --batch` prints, in pieces: for each object a line of its size, type, id
// and path, and then its content.
class SecretFinder {
 public:
  SecretFinder(const Secrets& secrets, const GitObjects& paths)
      : secrets_(&secrets), paths_(&paths) {}

  static constexpr const char* format = "%(objectsize) %(objecttype) %(objectname) %(rest)";

  void add(std::string_view piece) {
    while (!piece.empty()) {
      piece.remove_prefix(left_ > 0 ? add_content(piece) : add_header(piece));
    }
  }

  std::set<std::string> found;

 private:
  std::size_t add_header(std::string_view piece) {
    const std::size_t end = piece.find('\n');
    header_ += piece.substr(0, end);
    if (end == std::string_view::npos) {
      return piece.size();
    }
    std::from_chars(header_.data(), header_.data() + header_.size(), left_);
    ++left_;  // A line end follows the content.
    return end + 1;
  }

  std::size_t add_content(std::string_view piece) {
    constexpr std::size_t window_bytes = std::size_t{1} << 20U;
    constexpr std::size_t overlap_bytes = 16'384;  // So that a secret across two is seen whole.
    const std::size_t taken = std::min<std::uint64_t>(left_, piece.size());
    window_ += piece.substr(0, taken);
    left_ -= taken;
    if (left_ == 0 || window_.size() >= window_bytes) {
      if (holds_secret(*secrets_, window_)) {
        found.insert(object_name());
      }
      window_.erase(0, left_ == 0 ? window_.size() : window_.size() - overlap_bytes);
    }
    if (left_ == 0) {
      header_.clear();
    }
    return taken;
  }

  [[nodiscard]] std::string object_name() const {
    const std::size_t type_at = header_.find(' ') + 1;
    const std::size_t id_at = header_.find(' ', type_at) + 1;
    const std::size_t id_end = header_.find(' ', id_at);
    const std::string path = id_end + 1 < header_.size()
                                 ? header_.substr(id_end + 1)
                                 : text_named(*paths_, header_.substr(id_at, id_end - id_at));
    return path.empty() ? header_.substr(type_at, id_end - type_at) : path;
  }

  const Secrets* secrets_;
  const GitObjects* paths_;
  std::string header_;
  std::uint64_t left_ = 0;
  std::string window_;
};

}  // namespace

GitObjects present_objects(const GitDirectory& directory, const GitObjects& objects) {
  const std::string answers =
      run_git(directory, {.words = {"cat-file", "--buffer", "--batch-check=%(objectname)"},
                          .input = id_lines(objects),
                          .timeout = long_git_timeout});
  GitObjects present;
  for (const std::string_view answer : lines(answers)) {
    if (answer.find(' ') == std::string_view::npos) {  // Else it says "missing" or "ambiguous".
      present.emplace(answer, text_named(objects, std::string(answer)));
    }
  }
  return present;
}

bool borrows_objects(const GitDirectory& directory) {
  namespace fs = std::filesystem;
  const fs::path objects = fs::path(directory.common) / "objects";
  std::error_code absent;
  return fs::is_symlink(objects, absent) || fs::exists(objects / "info/alternates", absent) ||
         std::any_of(fs::recursive_directory_iterator(objects, absent), {},
                     [](const fs::directory_entry& entry) { return entry.is_symlink(); });
}

void require_whole(const GitDirectory& directory, const GitObjects& tips) {
  run_git(directory,
          {.words = {"rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin"},
           .input = id_lines(tips),
           .timeout = long_git_timeout});
}

std::vector<std::string> objects_with_secrets(const GitDirectory& directory, const Secrets& secrets,
                                              const GitObjects& tips, const GitObjects& searched) {
  if (secrets.empty()) {
    return {};
  }
  SecretFinder finder(secrets, tips);
  run_git(directory,
          {.words = {"cat-file", "--buffer", std::string("--batch=") + SecretFinder::format},
           .input = run_git(directory, {.words = {"rev-list", "--objects",
                                                  "--missing=allow-promisor", "--stdin"},
                                        .input = id_lines(tips) + id_lines(searched, "^"),
                                        .timeout = long_git_timeout}),
           .on_output = [&](std::string_view piece) { finder.add(piece); },
           .timeout = long_git_timeout});
  return {finder.found.begin(), finder.found.end()};
}

// With one thread, the same objects give the same bytes.
void write_pack(const GitDirectory& directory, const GitObjects& tips, int file) {
  run_git(directory,
          {.words = {"pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset",
                     "--threads=1", "--missing=allow-promisor"},
           .input = id_lines(tips),
           .on_output = [&](std::string_view piece) { write_all(file, "a Git pack", piece); },
           .timeout = long_git_timeout});
}

void add_pack(const GitDirectory& directory, int file, bool is_partial) {
  GitCommand command{
      .words = {"index-pack", "--stdin"}, .input_file = file, .timeout = long_git_timeout};
  if (is_partial) {
    command.words.emplace_back("--promisor");
  }
  lseek(file, 0, SEEK_SET);
  run_git(directory, std::move(command));
}

}  // namespace perdure
