#include "state/definition/agent.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A long list is always sorted. A short one may be in the order of an imported transcript.
const Tool* tool_among(const std::vector<Tool>& tools, std::string_view name) {
  const auto found = tools.size() > max_request_tools
                         ? std::ranges::lower_bound(tools, name, {}, &Tool::name)
                         : std::ranges::find(tools, name, &Tool::name);
  return found == tools.end() || found->name != name ? nullptr : &*found;
}

}  // namespace

bool Agent::operator==(const Agent&) const = default;

const McpServer* find_server(const Agent& agent, std::string_view name) {
  const auto found = std::ranges::find(agent.servers, name, &McpServer::name);
  return found == agent.servers.end() ? nullptr : &*found;
}

const Subagent* find_subagent(const Agent& agent, std::string_view tool) {
  const auto found = std::ranges::find(agent.subagents, tool, &Subagent::tool);
  return found == agent.subagents.end() ? nullptr : &*found;
}

Definition definition_under(const Agent& parent, const Subagent& subagent) {
  Definition definition = subagent.definition;
  if (!definition.agent.model && definition.steps.empty()) {
    definition.agent.model = parent.model;
    definition.agent.fallbacks = parent.fallbacks;
  }
  return definition;
}

const std::string& answer_schema(const Agent& agent) {
  return agent.caller_schema.empty() ? agent.answer.schema : agent.caller_schema;
}

void fall_back(Agent& agent) {
  std::swap(agent.model.value(), agent.fallbacks.front());
  std::ranges::rotate(agent.fallbacks, agent.fallbacks.begin() + 1);
  agent.fell_back = (agent.fell_back + 1) % (agent.fallbacks.size() + 1);
}

std::vector<const ModelSettings*> models_of(const Agent& agent) {
  std::vector<const ModelSettings*> models = chat_models_of(agent);
  for (const std::optional<ModelSettings>* model : {&agent.embedding_model, &agent.rerank_model}) {
    if (*model) {
      models.push_back(&**model);
    }
  }
  return models;
}

std::vector<const ModelSettings*> chat_models_of(const Agent& agent) {
  std::vector<const ModelSettings*> models;
  for (const std::optional<ModelSettings>* model : {&agent.model, &agent.summary_model}) {
    if (*model) {
      models.push_back(&**model);
    }
  }
  for (const ModelSettings& model : agent.fallbacks) {
    models.push_back(&model);
  }
  return models;
}

const ModelSettings* judge_of(const Agent& agent) {
  const std::optional<ModelSettings>& model =
      agent.summary_model ? agent.summary_model : agent.model;
  return model && model->provider != Provider::replay ? &*model : nullptr;
}

std::vector<const Command*> commands_of(const Agent& agent) {
  std::vector<const Command*> commands;
  for (const Tool& tool : agent.tools) {
    commands.insert(commands.end(), {&tool.command, &tool.check});
  }
  for (const McpServer& server : agent.servers) {
    commands.insert(commands.end(), {&server.command, &server.defaults.check});
    for (const McpRule& rule : server.rules) {
      commands.push_back(&rule.check);
    }
  }
  return commands;
}

const std::vector<Tool>& offered_tools(const Agent& agent) {
  return agent.offer.tools.empty() ? agent.tools : agent.offer.tools;
}

bool is_deferred(const Agent& agent, std::string_view tool) {
  return !agent.offer.tools.empty() && tool_among(agent.offer.tools, tool) == nullptr &&
         tool_among(agent.tools, tool) != nullptr;
}

const Tool* find_tool(const Agent& agent, std::string_view name) {
  const Tool* own = tool_among(agent.tools, name);
  const bool may_be_offered = own == nullptr && is_among(name, {search_tool, relay_tool});
  return may_be_offered ? tool_among(agent.offer.tools, name) : own;
}

const Skill* find_skill(const Agent& agent, std::string_view name) {
  const auto found = std::ranges::find(agent.skills, name, &Skill::name);
  return found == agent.skills.end() ? nullptr : &*found;
}

std::string folder_variable(const Skill& skill) {
  std::string name = "SKILL_";
  for (const char c : skill.name) {
    name += is_alphanumeric(c) ? to_upper(c) : '_';
  }
  // Any other name could give the same letters as a second one.
  const auto is_usual = [](char c) { return is_lower(c) || is_digit(c) || c == '-'; };
  return std::ranges::all_of(skill.name, is_usual) ? name : name + digest(skill.name).substr(0, 8);
}

const AgentFile* find_file(const Agent& agent, std::string_view path) {
  const auto found = std::ranges::find(agent.files, path, &AgentFile::path);
  return found == agent.files.end() ? nullptr : &*found;
}

const ContextSettings* find_preset(const Agent& agent, std::string_view name) {
  const auto found = std::ranges::find(agent.presets, name, &ContextSettings::preset);
  return found == agent.presets.end() ? nullptr : &*found;
}

std::vector<std::string> tool_names(const Agent& agent) {
  std::vector<std::string> names(agent.tools.size());
  std::ranges::transform(agent.tools, names.begin(), &Tool::name);
  return names;
}

std::vector<std::string> secret_names(const Agent& agent) {
  std::set<std::string> names(agent.secrets.begin(), agent.secrets.end());
  for (const ModelSettings* model : models_of(agent)) {
    names.insert(model->api_key_env);
    names.insert(model->env.begin(), model->env.end());
  }
  for (const McpServer& server : agent.servers) {
    names.insert(server.secrets.begin(), server.secrets.end());
  }
  for (const Subagent& subagent : agent.subagents) {
    std::ranges::move(secret_names(subagent.definition.agent), std::inserter(names, names.end()));
  }
  names.insert(agent.notify.secret_env);
  names.erase("");
  for (const Tool& tool : agent.tools) {
    names.insert(tool.env.begin(), tool.env.end());
  }
  return {names.begin(), names.end()};
}

bool is_plain_name(std::string_view name) {
  const auto allowed = [](char c) { return is_alphanumeric(c) || c == '_' || c == '-'; };
  return !name.empty() && name.size() <= 64 && std::ranges::all_of(name, allowed);
}

}  // namespace perdure
