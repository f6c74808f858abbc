// The commands that are about an agent file, and touch no store.

#include <algorithm>

#include <fcntl.h>
#include <fmt/format.h>

#include "runtime/cli/reports.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/models/protocols/services.hpp"
#include "runtime/service/agent_check.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view starter =
    R"(# An agent. Try it with `perdure check`, and run it with `perdure run`.

# Also: write_file, edit_file, shell (which asks before each command) and ask_user.
builtin = ["list_files", "read_file", "search_files"]

# Tools work here, and its files are checkpointed and move with the session.
# Without it they work where you run the agent. A served session, or one with a user, gets its own.
# workspace = "work"

[model]
# A name can start with its service, whose key is read from its usual variable, as OPENAI_API_KEY:
# {services}
name = {name}
# Any other server that speaks Chat Completions takes a plain name and its address.
{base_url}
{api_key_env}
# prices = {{ input = 3, output = 15 }}   # For a million tokens, if `perdure check` knows none.

[role]
version = "1"
template = """
You answer questions about the files in this folder. Say which files you used.
"""

# At a limit the session waits, and `perdure resume` lets it go on.
[limits]
turns = 200
# tokens = 1_000_000
# cost = 2.50
# seconds = 3600

# A tool is a program that reads its arguments as JSON on standard input and prints a result.
# [tools.pay]
# description = "Pay one invoice."
# parameters = {{ type = "object", required = ["invoice"], properties.invoice.type = "integer" }}
# command = ["./pay.sh"]
# effect = "once"             # Never repeated after a crash. Or "idempotent", or "none".
# check = ["./was-paid.sh"]   # Says whether an interrupted call happened: exit 0 if so, 10 if not.
# approval = true

# Another agent as a tool.
# [tools.research]
# agent = "researcher.toml"

# The tools of an MCP server.
# [mcp.git]
# command = "mcp-server-git"
)";

std::string setting(std::string_view key, const std::string& value, std::string_view example) {
  return fmt::format("{}{} = {}", value.empty() ? "# " : "", key,
                     serialize(value.empty() ? example : value));
}

}  // namespace

int init_command(const Options& options) {
  const ModelOverride& model = options.settings.model;
  const std::string path = options.file.empty() ? "agent.toml" : options.file;
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) {
    throw bad_input(system_failure("cannot create " + path).what());
  }
  write_all(
      file.get(), path,
      fmt::format(
          starter, fmt::arg("name", serialize(model.name.empty() ? "ollama/qwen3" : model.name)),
          fmt::arg("services", service_prefixes()),
          fmt::arg("base_url", setting("base_url", model.base_url, "http://127.0.0.1:8080/v1")),
          fmt::arg("api_key_env", setting("api_key_env", model.api_key_env, "MODEL_API_KEY"))));
  if (options.json) {
    print_json(Json::Object{{"file", path}});
  }
  print(Stream::err, fmt::format("Wrote {0}. Choose its model, and then:\n    perdure check {0}\n"
                                 "    perdure run {0} \"What is in this folder?\"\n",
                                 shell_quote(path)));
  return exit_done;
}

int check_command(const Options& options) {
  const OpenStore none;
  const std::vector<CheckFinding> findings =
      check_agent({none}, settings_of(options), options.thorough);
  if (options.json) {
    print_json(to_json(findings));
  } else {
    for (const auto& [what, ok, detail] : findings) {
      print_line(Stream::out, fmt::format("{:<6}  {}: {}", ok ? "ok" : "failed", what, detail),
                 ok ? Style::plain : Style::bad);
    }
  }
  return std::ranges::all_of(findings, &CheckFinding::ok) ? exit_done : exit_failed;
}

}  // namespace perdure
