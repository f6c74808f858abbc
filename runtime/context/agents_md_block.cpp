#include "runtime/context/agents_md_block.hpp"

#include <fmt/format.h>

#include "runtime/context/blocks.hpp"
#include "runtime/context/tally.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {

std::string start_of_agents_md(std::string_view text, std::size_t bytes) {
  return text.size() <= bytes
             ? std::string(text)
             : fmt::format("{}\n[The rest was left out. Read it in the file.]", head(text, bytes));
}

std::string agents_md_block(const Session& session) {
  const std::string& text = session.config.agents_md;
  if (text.empty()) {
    return {};
  }
  const std::size_t room = budget_of(session, session.config.agent.context).limit / 3;
  const std::size_t tokens = estimate_tokens(text);
  return tagged_block(
      "agents_md",
      "Follow the workspace's AGENTS.md, unless your role or the user says otherwise. A folder may "
      "have its own, which governs the files there.",
      start_of_agents_md(text, tokens <= room ? text.size() : text.size() * room / tokens));
}

}  // namespace perdure
