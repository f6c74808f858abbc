#include "tools/builtin/file_search.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

#include <fmt/format.h>
#include <fnmatch.h>

#include "support/os/shortage.hpp"
#include "support/regex.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_walked = 100'000;
constexpr std::size_t max_glob_bytes = 1000;
constexpr std::size_t max_listed = 1000;
constexpr std::size_t max_matches = 200;
constexpr std::size_t max_line_bytes = 300;
constexpr std::int64_t max_search_steps = 300'000'000;  // A few seconds.

struct Entry {
  std::string name;
  std::string path;
  fs::file_type type = fs::file_type::none;  // Of a link itself, not of its target.
  std::size_t depth = 0;
};

struct Tree {
  std::vector<Entry> entries;  // Level by level, so that a limit cuts off the deepest.
  std::size_t unopened = 0;    // Folders that were passed over.
};

bool fits(const Entry& entry, std::string_view glob) {
  const auto matches = [](const std::string& pattern, const std::string& name) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  };
  if (glob.find('/') == std::string_view::npos) {
    return glob.empty() || matches(std::string(glob), fs::path(entry.name).filename());
  }
  // Without FNM_PATHNAME, * crosses folders. With each slash doubled, /*/ is no folder or many.
  const auto doubled = [](std::string_view path) { return "//" + replace_all(path, "/", "//"); };
  glob.remove_prefix(glob.starts_with("./") ? 2 : 0);
  return matches(replace_all(doubled(glob), "//**//", "/*/"), doubled(entry.name));
}

// Nothing if the folder cannot be read.
std::optional<std::vector<Entry>> children(const Workspace& workspace, const Entry& folder) {
  std::vector<Entry> found;
  try {
    for (const fs::directory_entry& child : fs::directory_iterator(folder.path)) {
      std::error_code vanished;
      if (child.path().filename() != ".git" && !workspace.is_withheld(child)) {
        found.push_back({.name = workspace.name(child),
                         .path = child.path(),
                         .type = child.symlink_status(vanished).type(),
                         .depth = folder.depth + 1});
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw_if_shortage("cannot list a folder", error.code().value());
    return std::nullopt;
  }
  std::ranges::sort(found, {}, &Entry::name);
  return found;
}

Tree walk(const Workspace& workspace, const FileSelection& selection) {
  if (selection.glob.size() > max_glob_bytes) {
    throw bad_input(fmt::format("a glob has at most {} bytes", max_glob_bytes));
  }
  const fs::path start = workspace.to_read(selection.path);
  if (!fs::exists(start)) {
    throw bad_input(fmt::format("{} does not exist", selection.path));
  }
  Tree tree{.entries = {
                {.name = workspace.name(start), .path = start, .type = fs::status(start).type()}}};
  for (std::size_t next = 0; next < tree.entries.size(); ++next) {
    const Entry& entry = tree.entries[next];
    if (entry.type != fs::file_type::directory || entry.depth >= selection.depth) {
      continue;
    }
    const bool open = tree.entries.size() < max_walked && !is_credential_path(entry.name);
    if (const auto found = open ? children(workspace, entry) : std::nullopt) {
      tree.entries.insert(tree.entries.end(), found->begin(), found->end());
    } else {
      ++tree.unopened;
    }
  }
  std::erase_if(tree.entries, [&](const Entry& entry) {
    return (entry.depth == 0 && entry.type == fs::file_type::directory) ||
           !fits(entry, selection.glob);
  });
  return tree;
}

void remark_on_unopened(std::string& output, const Tree& tree) {
  if (tree.unopened > 0) {
    add_remark(output, fmt::format("folders left out as credentials, unreadable or too many: {}",
                                   tree.unopened));
  }
}

// As git and grep judge it, by a NUL near the start.
bool is_binary(const fs::path& file) {
  std::array<char, 8000> start{};
  std::ifstream stream(file);
  stream.read(start.data(), start.size());
  return std::string_view(start.data(), stream.gcount()).find('\0') != std::string_view::npos;
}

// Redacted before it is searched, or patterns could spell out a secret. Nothing if it is refused.
std::optional<std::string> searchable_text(const Workspace& workspace, const Entry& file) {
  if (is_credential_path(file.name)) {
    return std::nullopt;
  }
  try {
    return is_binary(file.path) ? "" : to_utf8(workspace.redacted(workspace.content(file.path)));
  } catch (const Shortage&) {
    throw;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

struct Search {
  std::string output;
  std::size_t matches = 0;
  std::int64_t steps = max_search_steps;
};

// Says why the whole search must stop, if it must.
Refusal search_text(Search& search, const Regex& regex, const std::string& name,
                    std::string_view text) {
  search.steps -= static_cast<std::int64_t>(text.size() / 2);
  Refusal stop;
  each_line(text, [&](std::string_view line, std::size_t number) {
    const Regex::Found found = regex.search(line, search.steps);
    if (found == Regex::Found::no) {
      return true;
    }
    if (found == Regex::Found::gave_up) {
      stop = fmt::format("the search was too much work and stopped at {}:{}", name, number);
    } else if (++search.matches > max_matches) {
      stop = fmt::format("matches from {}:{} on were left out", name, number);
    } else {
      search.output += fmt::format("{}:{}:{}{}\n", name, number, head(line, max_line_bytes),
                                   line.size() > max_line_bytes ? "…" : "");
    }
    return !stop;
  });
  return stop;
}

}  // namespace

std::string list_files(const Workspace& workspace, const FileSelection& selection) {
  Tree tree = walk(workspace, selection);
  const std::size_t total = tree.entries.size();
  tree.entries.resize(std::min(total, max_listed));
  std::ranges::sort(tree.entries, {}, &Entry::name);
  std::string output;
  for (const Entry& entry : tree.entries) {
    output += entry.name + (entry.type == fs::file_type::directory ? "/\n" : "\n");
  }
  if (total == 0) {
    add_remark(output, "no files");
  } else if (total > max_listed) {
    add_remark(output,
               fmt::format("{} more were left out; narrow path or glob", total - max_listed));
  }
  remark_on_unopened(output, tree);
  return workspace.redacted(output);
}

std::string search_files(const Workspace& workspace, const FileSelection& selection,
                         const std::string& pattern) {
  std::string why;
  const std::optional<Regex> regex = Regex::compile(pattern, &why);
  if (!regex) {
    throw bad_input("the pattern is not a regular expression: " + why);
  }
  Tree tree = walk(workspace, selection);
  std::erase_if(tree.entries, [](const Entry& e) { return e.type != fs::file_type::regular; });
  std::ranges::sort(tree.entries, {}, &Entry::name);

  Search search;
  std::size_t refused = 0;
  for (const Entry& file : tree.entries) {
    const std::optional<std::string> text = searchable_text(workspace, file);
    if (!text) {
      ++refused;
    } else if (const Refusal stop =
                   search_text(search, *regex, workspace.redacted(file.name), *text)) {
      add_remark(search.output, *stop + "; narrow pattern, path or glob");
      break;
    }
  }
  if (search.output.empty()) {
    add_remark(search.output, "no matches");
  }
  if (refused > 0) {
    add_remark(search.output,
               fmt::format("files left out as credentials, unreadable or too large: {}", refused));
  }
  remark_on_unopened(search.output, tree);
  return search.output;
}

}  // namespace perdure
