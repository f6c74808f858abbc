#include "runtime/host/agents_md.hpp"

#include <filesystem>
#include <optional>
#include <string>

#include <fmt/format.h>

#include "runtime/context/agents_md_block.hpp"
#include "support/log.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"
#include "tools/workspace.hpp"

namespace perdure {
namespace {

// Every request carries it. Codex stops at the same size.
constexpr std::size_t max_agents_md_bytes = 32'768;

// Nothing if there is no such file.
std::optional<std::string> read_agents_md(const ToolSite& site) {
  const Workspace workspace(site);
  const std::filesystem::path path = workspace.to_read("AGENTS.md");
  if (!std::filesystem::exists(path)) {
    return std::nullopt;
  }
  const std::string bytes = workspace.content(path);
  if (bytes.find('\0') != std::string::npos) {
    throw bad_input("it is not text in UTF-8; save the file as UTF-8");
  }
  return start_of_agents_md(workspace.redacted(trim(to_utf8(as_typed(bytes)))),
                            max_agents_md_bytes);
}

}  // namespace

void note_agents_md(Journal& journal, const ToolSite& site) {
  const Session& session = journal.session();
  std::optional<std::string> text = "";
  try {
    if (session.config.agent.reads_agents_md) {
      text = read_agents_md(site);
    }
  } catch (const Shortage&) {
    throw;
  } catch (const std::exception& error) {
    log_warning(fmt::format("the workspace's AGENTS.md is left out: {}", error.what()));
  }
  // The files of a workspace without a name stay behind in a move, so the bundle's copy stands in.
  const bool stayed_behind = !session.config.workspace.named &&
                             session.provenance.imported_at > 0 &&
                             session.provenance.trust == Trust::full;
  if ((!stayed_behind || text) && text.value_or("") != session.config.agents_md) {
    journal.record(AgentsMdRead{text.value_or("")}, wall_clock());
  }
}

}  // namespace perdure
