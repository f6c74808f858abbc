#include "runtime/library/embedded_run.hpp"

#include <filesystem>
#include <utility>

#include <fmt/core.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/table.hpp"
#include "runtime/host/run.hpp"
#include "runtime/library/functions.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/updates.hpp"
#include "support/hash.hpp"
#include "support/os/files.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// The text is kept in the store's directory, where no secret may be.
void refuse_literal_secrets(const Table& root) {
  for (const auto& [server, entry] : root.value("mcp").members()) {
    for (const char* part : {"env", "headers"}) {
      for (const auto& [name, value] : entry[part].members()) {
        if (const std::string literal = literal_part(value.text());
            holds_secret({{name, literal}}, literal)) {
          throw bad_input(fmt::format(
              "an agent's text is stored, so give '{}' of [mcp.{}] as ${{VARIABLE}}, or use a file",
              name, server));
        }
      }
    }
  }
}

// The folder is named by the text, so one text never replaces another. The file's name is the
// agent's by default, which has to stay the same when the text is edited.
std::string file_holding(const OpenStore& storage, const std::string& toml) {
  const fs::path folder = fs::path(storage.directory) / "agents" / digest(toml).substr(0, 32);
  std::string file = folder / "agent.toml";
  if (!fs::exists(file)) {
    fs::create_directories(folder);
    replace_file(file, 0600, [&](int descriptor) { write_all(descriptor, file, toml); });
  }
  try {
    const Table root(read_toml(file));
    refuse_literal_secrets(root);
    if (root.has("workspace") && !root.text("workspace").starts_with('/')) {
      throw bad_input("in an agent's text, 'workspace' must be an absolute path");
    }
  } catch (const Error&) {
    fs::remove_all(folder);
    throw;
  }
  return file;
}

}  // namespace

Settings embedded_settings(const OpenStore& storage, const api::Agent& agent,
                           const api::RunOptions& options) {
  if (agent.file.empty() == agent.toml.empty()) {
    throw bad_input("an agent needs either a file or a text in TOML");
  }
  Settings settings{agent.file.empty() ? file_holding(storage, agent.toml) : agent.file};
  for (const auto& [name, value] : options.variables) {
    assign(settings.variables, {{name, serialize(checked_text(value, "a variable"))}});
  }
  settings.pins = options.pins;
  settings.workspace = options.workspace;
  settings.caller.emplace();
  for (const api::Tool& tool : agent.tools) {
    settings.caller->tools.push_back(stored_tool(tool));
  }
  return settings;
}

void run_embedded(const OpenStore& storage, Journal journal, const api::Agent& agent,
                  const api::RunOptions& options) {
  Host host(storage);
  Functions functions(host.loop, agent.tools);
  host.functions = &functions;
  index_now(host);  // So that this session finds the notes of those before it.

  bool over = false;
  std::exception_ptr failure;
  const auto end = [&](const std::exception_ptr& cause) {
    over = true;
    failure = failure ? failure : cause;
  };
  RunOptions running;
  running.source.agent_file = agent.file;
  // Text arrives inside libcurl, which an exception must not pass through.
  running.observer = subscribe([&](const Update& next) {
    const auto* text = std::get_if<update::Text>(&next);
    try {
      if (options.on_text && text != nullptr && !failure) {
        options.on_text(text->text);
      }
    } catch (...) {
      end(std::current_exception());
    }
  });
  const std::unique_ptr<Run> run = start_run(host, journal, std::move(running), end);
  journal.commit();  // So that a run which is stopped at once has a session to show.

  // A run looks at its inbox several times a second, so a request to stop needs no wake-up.
  host.loop.run_until([&] { return over || options.stop.stop_requested(); });
  if (!over) {
    run->wind_down();
    host.loop.run_until([&] { return over; });
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace perdure
