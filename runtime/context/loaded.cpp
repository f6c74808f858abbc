#include "runtime/context/loaded.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

#include <fmt/format.h>

#include "runtime/context/blocks.hpp"
#include "runtime/context/prompt.hpp"
#include "runtime/context/skills.hpp"
#include "runtime/context/tool_offer.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {

std::string describe_loaded(const Session& session, std::span<const Turn> kept,
                            std::string_view in_view, std::size_t room) {
  const Agent& agent = session.config.agent;
  const auto stays = [&](std::string_view text) {
    const auto has_it = [&](const Message& message) {
      const auto* result = std::get_if<CallFinished>(&message.body);
      return result != nullptr && result->output.find(text) != std::string::npos;
    };
    return in_view.find(text) != std::string_view::npos ||
           std::ranges::any_of(
               kept, [&](const Turn& turn) { return std::ranges::any_of(turn.messages, has_it); });
  };
  const auto takes_room = [&](std::string_view text) {
    const std::size_t tokens = estimate_tokens(text);
    const bool fits = tokens <= room;
    room -= fits ? tokens : 0;
    return fits;
  };

  std::vector<std::string> blocks;
  for (const std::string& name : session.config.loaded_skills | std::views::reverse) {
    const Skill* skill = find_skill(agent, name);
    std::string block = skill == nullptr ? "" : skill_block(agent, *skill);
    // By its first two lines, since a long one may have been shortened.
    if (skill != nullptr && !stays(block.substr(0, block.find('\n', block.find('\n') + 1)))) {
      blocks.push_back(takes_room(block)
                           ? std::move(block)
                           : fmt::format("[The skill {} has left. If it still applies, call {}.]",
                                         name, skill_tool));
    }
  }
  std::vector<std::string> definitions;
  for (const std::string& name : session.config.loaded_tools | std::views::reverse) {
    if (is_deferred(agent, name)) {
      if (std::string line = definition_line(*find_tool(agent, name));
          !stays(line) && takes_room(line)) {
        definitions.push_back(std::move(line));
      }
    }
  }
  // In an order that use does not change, so that the next fold leaves them cached.
  std::ranges::sort(blocks);
  std::ranges::sort(definitions);
  blocks.push_back(tagged_block("loaded_tools", fmt::format("Call these with {}.", relay_tool),
                                join(definitions, "\n")));
  return paragraphs(std::move(blocks));
}

}  // namespace perdure
