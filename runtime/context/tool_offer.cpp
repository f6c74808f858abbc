#include "runtime/context/tool_offer.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fnmatch.h>

#include "runtime/context/blocks.hpp"
#include "runtime/context/packer.hpp"
#include "runtime/context/prompt.hpp"
#include "runtime/context/tally.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

using ToolList = std::vector<const Tool*>;

Tool description_of(const Tool& tool) {
  return {.name = tool.name,
          .description = tool.description,
          .parameters = tool.parameters,
          .kind = ToolKind::runtime,
          .effect = Effect::none};
}

const std::vector<Tool>& gateway_tools() {
  static const std::vector<Tool> tools = {
      description_of({.name = std::string(relay_tool),
                      .description = "Call a tool that search_tools has found.",
                      .parameters = R"({"type":"object","required":["name","arguments"],)"
                                    R"("properties":{"name":{"type":"string"},"arguments":)"
                                    R"({"type":"object","additionalProperties":true}}})"}),
      description_of({.name = std::string(search_tool),
                      .description = "Find more tools, with their parameters. `query` is a few "
                                     "English words for one thing to do, or names of tools.",
                      .parameters = R"({"type":"object","required":["query"],)"
                                    R"("properties":{"query":{"type":"string"}}})"})};
  return tools;
}

// A chat client may force a call of one of its tools, which the request then has to carry.
bool is_always_offered(const Agent& agent, const Tool& tool) {
  const auto matches = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), tool.name.c_str(), 0) == 0;
  };
  return tool.kind == ToolKind::runtime || tool.kind == ToolKind::workspace ||
         tool.kind == ToolKind::question || std::ranges::any_of(agent.tool_search.always, matches);
}

// It stops counting above `most`.
std::size_t tool_tokens(const ToolList& tools, std::size_t most) {
  std::size_t tokens = 0;
  for (auto tool = tools.begin(); tool != tools.end() && tokens <= most; ++tool) {
    tokens += estimate_tokens(definition_line(**tool));
  }
  return tokens;
}

// Each server gets a line, with the names of at most `most` of its tools.
std::string list_by_server(const ToolList& deferred, std::size_t most) {
  std::map<std::string, std::vector<std::string>> servers;
  for (const Tool* tool : deferred) {
    servers[tool->server].push_back(tool->server.empty() ? tool->name
                                                         : brief(tool->remote_name, 64));
  }
  std::vector<std::string> lines;
  for (const auto& [server, names] : servers) {
    // Evenly spaced, since the first by the alphabet would all be of one kind.
    const std::size_t count = std::min(most, names.size());
    std::vector<std::string> shown;
    shown.reserve(count + 1);
    for (std::size_t i = 0; i < count; ++i) {
      shown.push_back(names[i * names.size() / count]);
    }
    if (count < names.size()) {
      shown.push_back(fmt::format("{} {}", names.size() - count, count > 0 ? "more" : "tools"));
    }
    lines.push_back(fmt::format("{}: {}", server.empty() ? "Your own" : server, join(shown, ", ")));
  }
  return join(lines, "\n");
}

std::string overview_of(const ToolList& deferred, std::size_t room) {
  std::size_t most = deferred.size();
  std::string list = list_by_server(deferred, most);
  while (most > 0 && estimate_tokens(list) > room) {
    most = most * 2 / 3;
    list = list_by_server(deferred, most);
  }
  return tagged_block(
      "more_tools",
      fmt::format("You have {} more tools. Get their parameters with {}, and call "
                  "them with {}. Search before you say that you cannot do something.",
                  deferred.size(), search_tool, relay_tool),
      list);
}

}  // namespace

// The servers' tools are deferred first, and the agent's own only if those alone are too many.
ToolOffer offer_for(const Session& session) {
  const Agent& agent = session.config.agent;
  const std::size_t half = budget_of(session, agent.context).limit / 2;
  const std::size_t budget =
      agent.tool_search.tokens == 0 ? SIZE_MAX : std::min(agent.tool_search.tokens, half);
  ToolList always;
  ToolList own;
  ToolList deferred;
  for (const Tool& tool : agent.tools) {
    if (is_among(tool.name, {search_tool, relay_tool})) {
      return {};
    }
    ToolList& otherwise = tool.kind == ToolKind::mcp ? deferred : own;
    (is_always_offered(agent, tool) ? always : otherwise).push_back(&tool);
  }
  const std::size_t kept_tokens = tool_tokens(always, budget) + tool_tokens(own, budget);
  const bool has_few = agent.tools.size() <= max_request_tools;
  if (has_few && kept_tokens + tool_tokens(deferred, budget) <= budget) {
    return {};
  }
  const bool keeps_own = kept_tokens <= budget &&
                         always.size() + own.size() + gateway_tools().size() <= max_request_tools;
  ToolList& with_own = keeps_own ? always : deferred;
  with_own.insert(with_own.end(), own.begin(), own.end());

  constexpr std::size_t most_overview_tokens = 2000;
  ToolOffer offer{gateway_tools(),
                  overview_of(deferred, std::min(budget / 4, most_overview_tokens))};
  const std::size_t price = estimate_tokens(offer.overview + definition_line(offer.tools[0]) +
                                            definition_line(offer.tools[1]));
  if (has_few && tool_tokens(deferred, 2 * price) <= 2 * price) {
    return {};  // Too little would be saved to be worth a search.
  }
  for (const Tool* tool : always) {
    offer.tools.push_back(description_of(*tool));
  }
  std::ranges::sort(offer.tools, {}, &Tool::name);
  return offer;
}

Refusal check_offer(const Agent& agent, const ToolOffer& offer) {
  if ((offer.tools.empty() ? agent.tools : offer.tools).size() <= max_request_tools) {
    return {};
  }
  return fmt::format(
      "a request carries at most {} tools, and {}", max_request_tools,
      offer.tools.empty()
          ? fmt::format("the rest cannot be deferred while a tool is named {} or {}", search_tool,
                        relay_tool)
          : fmt::format("{} cannot be deferred; name fewer under [tool_search] always",
                        offer.tools.size()));
}

std::string definition_line(const Tool& tool) {
  return fmt::format(R"({{"name":{},"description":{},"parameters":{}}})", serialize(tool.name),
                     serialize(tool.description), tool.parameters);
}

std::string describe_found_tools(const Session& session, const std::vector<std::string>& names,
                                 bool is_complete) {
  constexpr std::size_t brief_bytes = 200;
  const std::string_view caveat = is_complete ? "" : " The search by meaning failed.";
  if (names.empty()) {
    return fmt::format("No tool matches. Try other words, or a name from more_tools.{}", caveat);
  }
  constexpr std::size_t most_described = 5;
  const std::size_t described = std::min(names.size(), most_described);
  const std::vector<std::string> others(names.begin() + static_cast<std::ptrdiff_t>(described),
                                        names.end());
  const auto fits = [&](const std::string& text) {
    return text.size() <= shown_bytes(session, text, session.conversation.calls_in_reply);
  };
  for (std::size_t in_full = described;; --in_full) {
    std::string text = fmt::format("Best first. Call one with {}.{}", relay_tool, caveat);
    for (std::size_t i = 0; i < described; ++i) {
      const Tool& tool = *find_tool(session.config.agent, names[i]);
      text += i == in_full ? "\nFor the parameters of these, search by name:\n" : "\n";
      text += i < in_full ? definition_line(tool)
                          : tool.name + ": " + brief(tool.description, brief_bytes);
    }
    if (in_full == 1 || fits(text)) {
      const std::string longer =
          text + "\nIf none fits, search for one of these by name: " + join(others, ", ");
      return !others.empty() && fits(longer) ? longer : text;
    }
  }
}

bool unwrap_relayed(ProposedCall& call, const Agent& agent) {
  if (call.tool != relay_tool || agent.offer.tools.empty()) {
    return false;
  }
  const Json wrapper = parse_json(call.arguments).value_or(Json());
  const Json& arguments = wrapper["arguments"];
  // Other members are more likely misplaced arguments than none, so such a call is sent back.
  if (!wrapper["name"].is_string() || (arguments.is_null() && wrapper.members().size() > 1)) {
    return false;
  }
  if (call.undecoded.empty()) {
    call.undecoded = call.arguments;
  }
  call.relayed = true;
  call.tool = wrapper["name"].text();
  call.arguments = arguments.is_null() ? "{}" : as_text(arguments);
  return true;
}

}  // namespace perdure
