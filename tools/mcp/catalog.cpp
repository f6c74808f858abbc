#include "tools/mcp/catalog.hpp"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fnmatch.h>

#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/os/shortage.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/mcp/result.hpp"
#include "tools/mcp/wire.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_name = 64;
constexpr std::size_t hash_length = 8;
constexpr std::size_t longest_cut_prefix = 24;

std::string plain(std::string_view name) {
  std::string text(name);
  std::ranges::replace_if(text, [](char c) { return !is_alphanumeric(c) && c != '-'; }, '_');
  return text;
}

// Schemas.

Json pruned(const Json& schema, References& references);

// For one schema, or a list of them.
Json each_pruned(const Json& value, References& references) {
  if (!value.is_array()) {
    return pruned(value, references);
  }
  return map_to_vector(value.items(),
                       [&](const Json& schema) { return pruned(schema, references); });
}

// Nothing if the keyword has to go.
std::optional<Json> pruned_value(const std::string& keyword, const Json& value,
                                 References& references) {
  if (is_among(keyword, {"properties", "$defs", "definitions"})) {
    Json::Object schemas;
    for (const auto& [name, schema] : value.members()) {
      schemas.push_back({name, pruned(schema, references)});
    }
    return schemas;
  }
  if (is_among(keyword, {"allOf", "anyOf", "prefixItems", "items", "additionalItems",
                         "additionalProperties", "then", "else"})) {
    return each_pruned(value, references);
  }
  bool usable = false;
  if (keyword == "$ref") {
    usable = references.follow(value.text()) != nullptr;
  } else if (is_among(keyword, {"oneOf", "not", "if"})) {
    // Under these, a schema that allows more can make the whole allow less. What a $ref names may
    // have been pruned too.
    usable = each_pruned(value, references) == value &&
             serialize(value).find(R"("$ref")") == std::string::npos;
  } else {
    usable = !check_schema(Json::Object{{keyword, value}});
  }
  return usable ? std::optional(value) : std::nullopt;
}

Json pruned(const Json& schema, References& references) {
  if (schema.is_bool()) {
    return schema;
  }
  Json::Object kept;
  for (const auto& [keyword, value] : schema.members()) {
    if (std::optional<Json> usable = pruned_value(keyword, value, references)) {
      kept.push_back({keyword, std::move(*usable)});
    }
  }
  // Without the patterns, the properties that they allow would count as additional.
  if (std::ranges::count(kept, "patternProperties", &Json::Member::key) == 0 &&
      schema.find("patternProperties") != nullptr) {
    std::erase_if(kept, [](const Json::Member& one) { return one.key == "additionalProperties"; });
  }
  return kept;
}

// A server's schema of an object, without what check_schema refuses, such as a remote $ref or a
// pattern in another dialect. What is left allows more, and the server checks the rest itself.
Json usable_parameters(const Json& schema) {
  References references(schema);
  Json usable = check_schema(schema) ? pruned(schema, references) : schema;
  if (!usable.is_object() || check_schema(usable)) {
    usable = Json::Object();
  }
  // Providers refuse a tool whose schema lacks either.
  usable.set("type", "object");
  if (usable.find("properties") == nullptr) {
    usable.set("properties", Json::Object());
  }
  return usable;
}

// The agent file's rules.

// A gate on a misspelt name would leave the tool itself open.
Refusal check_names(const McpServer& server, const std::vector<Json>& listed) {
  std::vector<std::string> names =
      map_to_vector(listed, [](const Json& one) { return one["name"].text(); });
  std::ranges::sort(names);
  const std::vector<std::string> ruled = map_to_vector(server.rules, &McpRule::tool);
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
  return !is_switched_off(server, name) && !is_among(name, server.except) &&
         (server.only.empty() || is_among(name, server.only));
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
  if (rule.approval) {
    tool.approval = *rule.approval;
    tool.approval_if = rule.approval_if;
  }
  if (!rule.description.empty()) {
    tool.description = rule.description;
  }
  if (rule.approval_deadline > 0) {
    tool.approval_deadline = rule.approval_deadline;
  }
  if (rule.timeout > 0) {
    tool.timeout = rule.timeout;
  }
  if (!rule.check.words.empty()) {
    tool.check = rule.check;
  }
  if (!rule.key.empty()) {
    tool.key = rule.key;
  }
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

// What the agent file makes of the tools that a server has `listed`, in whatever order.
// `mirrors_parameters` says whether the rules for `x-mcp-header` bind.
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

constexpr int max_pages = 1000;
constexpr std::size_t max_listed_tools = 10'000;
constexpr std::size_t max_listing_bytes = std::size_t{16} << 20U;
constexpr std::size_t max_failure_bytes = 4000;
constexpr std::size_t max_instruction_bytes = 8192;

// Every request carries them.
std::string instructions_of(const McpConnection& connection) {
  const std::string text = redact(connection.secrets(), trim(connection.instructions()));
  return text.size() <= max_instruction_bytes
             ? text
             : fmt::format("{}\n[the rest was left out]", head(text, max_instruction_bytes));
}

// `done` may destroy this object.
class Lister {
 public:
  Lister(std::shared_ptr<McpConnection> connection, std::function<void(Listing)> done)
      : connection_(std::move(connection)), done_(std::move(done)) {
    ask(Json::Object());
  }

 private:
  void ask(const Json& params) {
    const auto on_reply = [this, params](const McpReply& reply) {
      if (reply.shortage) {
        pending_ = connection_->loop().after(shortage_pause, [this, params] { ask(params); });
      } else {
        take(reply);
      }
    };
    pending_ = connection_->send({.method = "tools/list", .params = params}, "",
                                 connection_->patience(), on_reply);
  }

  void take(const McpReply& reply) {
    // A server that has only prompts or resources does not know the method.
    const bool has_none = pages_ == 0 && reply.value["code"].integer() == method_not_found;
    const Json& tools = reply.value["tools"];
    if (!has_none && !tools.is_array()) {
      finish({.failure = reply.problem.empty() ? "its list of tools is not a list" : reply.problem,
              .needs_login = reply.ending == McpReply::Ending::unauthorized});
      return;
    }
    listed_.insert(listed_.end(), tools.items().begin(), tools.items().end());
    bytes_ += serialize(tools).size();
    // An empty string is a cursor too.
    const Json& cursor = reply.value["nextCursor"];
    if (++pages_ > max_pages || listed_.size() > max_listed_tools || bytes_ > max_listing_bytes) {
      finish(
          {.failure = fmt::format("its list of tools goes on past {} pages, {} tools or {} bytes",
                                  max_pages, max_listed_tools, max_listing_bytes)});
    } else if (cursor.is_string()) {
      ask(Json::Object{{"cursor", cursor}});
    } else {
      finish(catalog_of(connection_->server(), listed_, connection_->mirrors_parameters(),
                        connection_->secrets()));
    }
  }

  void finish(Listing listing) {
    listing.failure = head(redact(connection_->secrets(), listing.failure), max_failure_bytes);
    if (!listing.tools.empty() && !connection_->server().without_instructions) {
      listing.instructions = instructions_of(*connection_);
    }
    std::exchange(done_, {})(std::move(listing));
  }

  std::shared_ptr<McpConnection> connection_;
  std::function<void(Listing)> done_;
  std::vector<Json> listed_;
  int pages_ = 0;
  std::size_t bytes_ = 0;
  Handle pending_;
};

}  // namespace

std::string mcp_prefix(std::string_view server) { return plain(server) + "__"; }

bool is_switched_off(const McpServer& server, const std::string& tool) {
  const auto matches = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), tool.c_str(), 0) == 0;
  };
  // A name that matches nothing is no error, so a slip in its case must not leave the tool on.
  // Other clients know it by its plain name.
  const auto resembles = [name = fold_forms(tool),
                          plain_name = fold_forms(plain(tool))](const std::string& written) {
    const std::string pattern = fold_forms(trim(written));
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
           fnmatch(pattern.c_str(), plain_name.c_str(), 0) == 0;
  };
  return is_among(tool, server.switched_off) ||
         std::ranges::any_of(server.switched_off, resembles) ||
         (!server.switched_on.empty() && std::ranges::none_of(server.switched_on, matches));
}

std::string mcp_tool_name(std::string_view server, std::string_view tool) {
  std::string name = mcp_prefix(server) + plain(tool);
  if (name.size() <= longest_name && plain(tool) == tool) {
    return name;
  }
  // The tool's name tells the model more than the end of the server's.
  name = mcp_prefix(server.substr(0, longest_cut_prefix)) + plain(tool);
  return fmt::format("{}_{}", name.substr(0, longest_name - hash_length - 1),
                     digest(fmt::format("{}\n{}", server, tool)).substr(0, hash_length));
}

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

Handle list_mcp_tools(std::shared_ptr<McpConnection> connection,
                      std::function<void(Listing)> done) {
  return std::make_shared<Lister>(std::move(connection), std::move(done));
}

}  // namespace perdure
