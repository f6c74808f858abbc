#include "tools/mcp/catalog.hpp"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include "support/is_among.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "tools/call_key.hpp"
#include "tools/mcp/connection.hpp"
#include "tools/mcp/headers.hpp"
#include "tools/mcp/names.hpp"
#include "tools/mcp/result.hpp"
#include "tools/mcp/schema.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

// A gate on a misspelt name would leave the tool itself open.
Refusal check_names(const McpServer& server, const std::vector<Json>& listed) {
  std::vector<std::string> names(listed.size());
  std::ranges::transform(listed, names.begin(), [](const Json& one) { return one["name"].text(); });
  std::ranges::sort(names);
  std::vector<std::string> ruled(server.rules.size());
  std::ranges::transform(server.rules, ruled.begin(), &McpRule::tool);
  for (const auto& [key, named] : {std::pair("only", server.only),
                                   std::pair("except", server.except), std::pair("tools", ruled)}) {
    for (const std::string& name : named) {
      if (!is_among(name, names)) {
        const std::string hint = did_you_mean(name, names);
        return fmt::format("it has no tool '{}', which the agent file names under '{}'{}", name,
                           key, hint.empty() ? "; it has: " + join(names, ", ") : hint);
      }
    }
  }
  return std::nullopt;
}

bool is_offered(const McpServer& server, const std::string& name) {
  return !is_among(name, server.except) && (server.only.empty() || is_among(name, server.only));
}

Refusal why_unusable(const Json& entry, bool mirrors_parameters) {
  if (entry["name"].text().empty()) {
    return "it has no name";
  }
  if (entry["execution"]["taskSupport"].text() == "required") {
    return "it runs only as a task";
  }
  return mirrors_parameters ? check_header_marks(entry["inputSchema"]) : Refusal();
}

Effect effect_of(const McpServer& server, const Json& annotations) {
  const Effect stated = server.defaults.effect.value_or(Effect::once);
  if (server.trust_annotations && annotations["readOnlyHint"].is_true()) {
    return Effect::none;
  }
  const bool repeatable = server.trust_annotations && annotations["idempotentHint"].is_true();
  return repeatable ? std::min(stated, Effect::idempotent) : stated;
}

void apply(const McpRule& rule, Tool& tool) {
  tool.description = rule.description.empty() ? tool.description : rule.description;
  tool.approval = rule.approval.value_or(tool.approval);
  tool.timeout = rule.timeout > 0 ? rule.timeout : tool.timeout;
  tool.check = rule.check.words.empty() ? tool.check : rule.check;
  tool.key = rule.key.empty() ? tool.key : rule.key;
}

void apply_rules(const McpServer& server, Tool& tool) {
  apply(server.defaults, tool);
  if (const auto rule = std::ranges::find(server.rules, tool.remote_name, &McpRule::tool);
      rule != server.rules.end()) {
    apply(*rule, tool);
    tool.effect = rule->effect.value_or(tool.effect);
  }
}

Tool tool_for(const McpServer& server, const Json& entry) {
  const std::string& name = entry["name"].text();
  const Json& output = entry["outputSchema"];
  Tool tool{.name = mcp_tool_name(server.name, name),
            .description = entry[entry["description"].is_string() ? "description" : "title"].text(),
            .parameters = serialize(usable_parameters(entry["inputSchema"])),
            .kind = ToolKind::mcp,
            .effect = effect_of(server, entry["annotations"]),
            .timeout = default_tool_timeout,
            .server = server.name,
            .remote_name = name,
            .output_schema = output.is_object() && !check_schema(output) ? serialize(output) : ""};
  apply_rules(server, tool);
  return tool;
}

}  // namespace

std::optional<Tool> under_new_rules(const McpServer& server, Tool tool) {
  if (!is_offered(server, tool.remote_name)) {
    return std::nullopt;
  }
  tool.effect =
      std::max(tool.effect, server.trust_annotations ? Effect::none : effect_of(server, {}));
  tool.check = {};
  tool.key.clear();
  apply_rules(server, tool);
  return tool;
}

std::optional<Tool> without_trust(const McpServer& server, const Tool& tool) {
  const Tool bare =
      tool_for(server, Json::Object{{"name", tool.remote_name},
                                    {"inputSchema", parse_stored_json(tool.parameters)}});
  return is_offered(server, tool.remote_name) && bare.name == tool.name ? std::optional(bare)
                                                                        : std::nullopt;
}

Listing catalog_of(const McpServer& server, const std::vector<Json>& listed,
                   bool mirrors_parameters, const Secrets& secrets) {
  if (const Refusal refusal = check_names(server, listed)) {
    return {.failure = *refusal};
  }
  std::vector<Tool> tools;
  for (const Json& entry : listed) {
    const std::string& name = entry["name"].text();
    if (!is_offered(server, name)) {
      continue;
    }
    if (const Refusal refusal = why_unusable(entry, mirrors_parameters)) {
      const std::string problem = fmt::format("its tool '{}' cannot be used: {}", name, *refusal);
      if (is_among(name, server.only)) {
        return {.failure = problem};
      }
      log_warning(
          fmt::format("MCP server {}: {}", server.name, brief(redact(secrets, problem), 300)));
      continue;
    }
    Json clean = redacted(secrets, entry);
    // The name has to stay as it is, or the tool would slip its rule.
    clean.set("name", name);
    tools.push_back(tool_for(server, clean));
    if (const Refusal refusal = check_key(tools.back())) {
      return {.failure = *refusal};
    }
  }
  // Of two under one name, the same is kept in any order: the one that is treated with more care.
  std::ranges::sort(tools, [](const Tool& a, const Tool& b) {
    return std::tie(a.name, b.effect, a.remote_name, a.parameters, a.description) <
           std::tie(b.name, a.effect, b.remote_name, b.parameters, b.description);
  });
  const auto doubles = std::ranges::unique(tools, {}, &Tool::name);
  tools.erase(doubles.begin(), doubles.end());
  return {.tools = std::move(tools)};
}

}  // namespace perdure
