#include "tools/builtin/builtin.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <tuple>

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/hash.hpp"
#include "support/key_files.hpp"
#include "support/os/files.hpp"
#include "support/os/shortage.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"
#include "tools/builtin/file_search.hpp"
#include "tools/builtin/text_form.hpp"
#include "tools/workspace.hpp"

namespace perdure {
namespace {

// Completes a tool whose `parameters` give only the properties, so that a misspelt one is refused.
Tool builtin(Tool tool, Json::Array required) {
  tool.kind = ToolKind::workspace;
  tool.timeout = default_tool_timeout;
  Json schema;
  schema.set("type", "object");
  schema.set("properties", parse_stored_json(tool.parameters));
  if (!required.empty()) {
    schema.set("required", std::move(required));
  }
  schema.set("additionalProperties", false);
  tool.parameters = serialize(schema);
  return tool;
}

namespace fs = std::filesystem;

constexpr std::size_t npos = std::string_view::npos;

// A schema's integer may be written 1.0, or be larger than any file.
std::size_t count_or(const Json& value, std::size_t absent) {
  constexpr double plenty = 1e15;
  return value.is_number()
             ? static_cast<std::size_t>(std::clamp(value.number().value_or(plenty), 1.0, plenty))
             : absent;
}

std::size_t count_lines(std::string_view text) {
  return std::ranges::count(text, '\n') + (text.empty() || text.ends_with('\n') ? 0 : 1);
}

std::string_view skip_lines(std::string_view text, std::size_t count) {
  for (; count > 0 && !text.empty(); --count) {
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  }
  return text;
}

std::string read_lines(const Workspace& workspace, const Json& arguments) {
  const fs::path file = workspace.to_read(arguments["path"].text());
  // Redacted whole, as a secret may span lines.
  const std::string text = workspace.redacted(workspace.content(file));
  const std::size_t first = count_or(arguments["offset"], 1);
  const std::size_t limit = count_or(arguments["limit"], npos);
  const std::string_view from = skip_lines(text, first - 1);
  if (from.empty() && first > 1) {
    throw bad_input(fmt::format("{} ends at line {}", workspace.name(file), count_lines(text)));
  }
  const std::string_view rest = skip_lines(from, limit);
  std::string output(from.substr(0, from.size() - rest.size()));
  if (!rest.empty()) {
    add_remark(output,
               fmt::format("lines {} to {} were left out", first + limit, count_lines(text)));
  }
  return output;
}

void create_folders(const fs::path& folder) {
  if (!fs::is_directory(folder)) {
    create_folders(folder.parent_path());
    fs::create_directory(folder);
    sync_directory(folder.parent_path());
  }
}

// umask() can read the mask only by setting it, which the files of other threads would get.
unsigned mode_for_new_files() {
  constexpr std::string_view label = "\nUmask:";
  const std::string status = read_file("/proc/self/status", std::size_t{1} << 20U);
  const std::size_t at = status.find(label);
  return at == std::string::npos
             ? 0600U
             : 0666U & ~static_cast<unsigned>(std::strtoul(&status[at + label.size()], nullptr, 8));
}

void save(const Workspace& workspace, const fs::path& file, std::string_view content) {
  const std::string name = workspace.name(file);
  if (holds_private_key(content) || is_key_file(name, content)) {
    throw bad_input("file tools do not write private keys");
  }
  struct stat old{};
  const bool replaces = stat(file.c_str(), &old) == 0;
  // A rename would replace even a file that its owner has made read-only.
  if (replaces && access(file.c_str(), W_OK) != 0) {
    throw system_failure("cannot write " + name);
  }
  {
    // A folder that another thread has made is durable by the time that this one finds it.
    static std::mutex creating;
    const std::scoped_lock lock(creating);
    create_folders(file.parent_path());
  }
  replace_file(file, replaces ? old.st_mode & 0777U : mode_for_new_files(), [&](int draft) {
    write_all(draft, name, content);
    if (replaces) {
      // Only root can keep another user's ownership, and only root needs to.
      std::ignore = fchown(draft, old.st_uid, old.st_gid);
    }
  });
}

std::string write_whole(const Workspace& workspace, const fs::path& file, const Json& arguments) {
  const std::string& content = arguments["content"].text();
  // What may not be read may not be replaced.
  const FormedText formed = in_form_of(fs::exists(file) ? workspace.content(file) : "", content);
  save(workspace, file, formed.bytes);
  return workspace.redacted(fmt::format("Wrote {} bytes to {}.{}", formed.bytes.size(),
                                        workspace.name(file), formed.remark));
}

std::string with_lf(std::string_view text) { return replace_all(text, "\r\n", "\n"); }

// Where an offset into with_lf(text) is in `text`.
std::size_t original_offset(std::string_view text, std::size_t offset) {
  std::size_t at = 0;
  for (; offset > 0; --offset) {
    at += text.substr(at).starts_with("\r\n") ? 2 : 1;
  }
  return at;
}

// Of the line that holds `offset`; for a last line with no end, of the one before.
bool ends_in_crlf(std::string_view text, std::size_t offset) {
  const std::size_t end = std::min(text.find('\n', offset), text.rfind('\n'));
  return end != npos && text.substr(0, end).ends_with('\r');
}

// string_view::find can take the product of the two sizes, and memmem takes their sum.
std::size_t find_in(std::string_view text, std::string_view wanted) {
  const void* found = memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found == nullptr ? npos : static_cast<const char*>(found) - text.data();
}

std::size_t find_once(std::string_view text, std::string_view wanted, const std::string& name) {
  const std::size_t at = find_in(text, wanted);
  if (at == npos) {
    throw bad_input(fmt::format(
        "old_text does not occur in {}; read the file and copy the text, spaces included", name));
  }
  if (find_in(text.substr(at + 1), wanted) != npos) {
    throw bad_input(fmt::format(
        "old_text occurs more than once in {}; include more of the lines around it", name));
  }
  return at;
}

std::string edit(const Workspace& workspace, const fs::path& file, const Json& arguments) {
  const std::string name = workspace.name(file);
  const std::string old_text = with_lf(arguments["old_text"].text());
  const std::string& new_text = arguments["new_text"].text();
  if (old_text.empty()) {
    throw bad_input("old_text is empty; write_file creates or replaces a whole file");
  }

  std::string content = workspace.content(file);
  // Only in what the model can see, so that guessing at a secret neither reveals nor damages it.
  const std::string visible = workspace.masked(content);
  const std::size_t found = find_once(with_lf(visible), old_text, name);
  const std::size_t begin = original_offset(visible, found);
  const std::size_t end = original_offset(visible, found + old_text.size());
  const bool crlf = ends_in_crlf(content, begin);
  content.replace(begin, end - begin,
                  crlf ? replace_all(with_lf(new_text), "\n", "\r\n") : new_text);
  save(workspace, file, content);
  const auto line = std::ranges::count(std::string_view(content).substr(0, begin), '\n') + 1;
  return workspace.redacted(fmt::format("Edited {} at line {}.", name, line));
}

std::string dispatch(const Workspace& workspace, std::string_view name, const Json& arguments,
                     std::vector<std::string>& written) {
  if (name == "read_file") {
    return read_lines(workspace, arguments);
  }
  if (name == "write_file" || name == "edit_file") {
    const fs::path file = workspace.to_write(arguments["path"].text());
    // Sessions can share a workspace, and one's edit must not undo another's. Other files need not
    // wait for this one's syncs.
    static std::array<std::mutex, 64> writing;
    const std::scoped_lock lock(writing.at(checksum(fold_case(file.native())) % writing.size()));
    written.push_back(workspace.name(file));
    return name == "edit_file" ? edit(workspace, file, arguments)
                               : write_whole(workspace, file, arguments);
  }
  const FileSelection selection{.path = arguments["path"].text(),
                                .glob = arguments["glob"].text(),
                                .depth = count_or(arguments["depth"], npos)};
  if (name == "list_files") {
    return list_files(workspace, selection);
  }
  if (name == "search_files") {
    return search_files(workspace, selection, arguments["pattern"].text());
  }
  throw bad_input(fmt::format("this version of perdure has no builtin tool {}", name));
}

}  // namespace

const std::vector<Tool>& builtin_tools() {
  static const std::vector<Tool> tools{
      {.name = "ask_user",
       .description = "Ask the user something that you cannot find out, and wait for the answer.",
       .parameters =
           R"({"type":"object","properties":{"question":{"type":"string"}},"required":["question"]})",
       .kind = ToolKind::question,
       .effect = Effect::none},
      builtin({.name = "edit_file",
               .description = "Replace old_text, which must occur exactly once in the file.",
               .parameters = R"({"path": {"type": "string"},
                                 "old_text": {"type": "string"},
                                 "new_text": {"type": "string"}})",
               .effect = Effect::once,
               .key = {"path", "old_text"}},
              {"path", "old_text", "new_text"}),
      builtin({.name = "list_files",
               .description = "List the files below a folder, by default the whole workspace.",
               .parameters = R"({"path": {"type": "string"},
                                 "glob": {"type": "string", "description": "Such as *.py"},
                                 "depth": {"type": "integer", "minimum": 1}})",
               .effect = Effect::none},
              {}),
      builtin({.name = "read_file",
               .description = "Read a file, or `limit` lines of it from line `offset`.",
               .parameters = R"({"path": {"type": "string"},
                                 "offset": {"type": "integer", "minimum": 1},
                                 "limit": {"type": "integer", "minimum": 1}})",
               .effect = Effect::none},
              {"path"}),
      builtin({.name = "search_files",
               .description = "Find the lines that match a regular expression; (?i) ignores case.",
               .parameters = R"({"pattern": {"type": "string"},
                                 "path": {"type": "string"},
                                 "glob": {"type": "string", "description": "Such as *.py"}})",
               .effect = Effect::none},
              {"pattern"}),
      builtin({.name = "shell",
               .description =
                   "Run a command with sh in the workspace. Background processes end with it.",
               .parameters = R"({"command": {"type": "string"}})",
               .effect = Effect::once,
               .key = {"command"},
               .approval = true},
              {"command"}),
      builtin({.name = "write_file",
               .description = "Create or replace a file, and any missing folders.",
               .parameters = R"({"path": {"type": "string"}, "content": {"type": "string"}})",
               .effect = Effect::idempotent},
              {"path", "content"}),
  };
  return tools;
}

ToolResult run_file_tool(const ToolSite& site, std::string_view name, const Json& arguments) {
  std::string problem;
  std::vector<std::string> written;
  try {
    std::string output = dispatch(Workspace(site), name, arguments, written);
    return {.output = std::move(output), .written = std::move(written)};
  } catch (const Shortage& error) {
    return {.ending = ToolResult::Ending::postponed, .output = redact(site.secrets, error.what())};
  } catch (const Error& error) {
    problem = error.what();
  } catch (const fs::filesystem_error& error) {
    problem = fmt::format("{}: {}", error.path1().native(), error.code().message());
  }
  return {.ending = ToolResult::Ending::failed,
          .output = redact(site.secrets, problem),
          .written = std::move(written)};
}

}  // namespace perdure
