#include "runtime/service/views/agent_review.hpp"

#include <algorithm>
#include <sstream>

#include <unistd.h>

#include "runtime/agent/agent_secrets.hpp"
#include "support/os/process.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

bool is_installed(const std::string& program) {
  return program.starts_with('/') ? access(program.c_str(), X_OK) == 0
                                  : find_on_path(program).has_value();
}

// For a script that travels with the session, the program that its first line names.
std::string program_of(const Agent& agent, const Command& command) {
  if (command.script != 0) {
    return command.words.empty() ? "" : command.words[0];
  }
  const std::string& script = find_file(agent, command.words[0])->content;
  std::istringstream line(script.starts_with("#!") ? script.substr(2, script.find('\n') - 2) : "");
  std::string program;
  while (line >> program && (program.ends_with("/env") || program.starts_with('-'))) {
  }
  return program;
}

std::string command_line(const Command& command) {
  std::vector<std::string> words(command.words.size());
  std::ranges::transform(command.words, words.begin(), shell_quote);
  return join(words, " ");
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (const auto place = std::ranges::lower_bound(names, name);
      place == names.end() || *place != name) {
    names.insert(place, name);
  }
}

void add_model(AgentReview& review, const ModelSettings& model) {
  std::vector<std::string> secrets = model.env;
  secrets.insert(secrets.begin(), model.api_key_env);
  std::erase(secrets, "");
  for (const std::string& url : {model.base_url, model.tokenize_url}) {
    const ReviewedModel entry{url, secrets};
    if (!url.empty() && std::ranges::count(review.models, entry) == 0) {
      review.models.push_back(entry);
    }
  }
  if (const std::vector<std::string>& words = model.api_key_command.words; !words.empty()) {
    review.tools.push_back({"the key of " + model.name, command_line({words})});
    if (!is_installed(words[0])) {
      add_once(review.missing_programs, words[0]);
    }
  }
}

void add_tool(AgentReview& review, const std::string& owner, const Tool& tool) {
  review.tools.push_back({owner + tool.name, unless_empty(command_line(tool.command)),
                          unless_empty(tool.url), unless_empty(command_line(tool.check)),
                          tool.approval && !tool.approval_if && tool.allow.empty(), tool.env});
}

void add_memory(AgentReview& review, const MemorySettings& memory, const Variables& given) {
  Variables values = memory.defaults;
  assign(values, given);
  for (const std::string& path : memory.knowledge) {
    add_once(review.memory_reads, path);
  }
  for (const std::string& scope : scopes_to_read(memory, values)) {
    add_once(review.memory_reads, scope);
  }
  if (!memory.writes.empty()) {
    add_once(review.memory_writes, scope_to_write(memory, values));
  }
}

// A listed tool is shown only for its check, as its server is what runs.
void add_agent(AgentReview& review, const std::string& owner, const Agent& agent,
               const Variables& scope_values) {
  add_memory(review, agent.memory, scope_values);
  for (const ModelSettings* model : models_of(agent)) {
    add_model(review, *model);
  }
  for (const Tool& tool : agent.tools) {
    if (is_local(tool) && (tool.kind != ToolKind::mcp || !tool.check.words.empty())) {
      add_tool(review, owner, tool);
    }
    if (tool.sandbox && !is_installed("bwrap")) {
      add_once(review.missing_programs, "bwrap");
    }
  }
  for (const McpServer& server : agent.servers) {
    Tool shown{.name = "MCP server " + server.name,
               .command = server.command,
               .url = server.url,
               .check = server.defaults.check,
               .env = server.secrets};
    add_tool(review, owner, shown);
    for (const McpRule& rule : server.rules) {
      if (!rule.check.words.empty()) {
        shown.name = rule.tool + " of " + server.name;
        shown.check = rule.check;
        add_tool(review, owner, shown);
      }
    }
  }
  if (const Notify& notify = agent.notify; !notify.url.empty()) {
    add_tool(review, owner, {.name = "webhooks", .url = notify.url, .env = {notify.secret_env}});
  }
  for (const Command* command : commands_of(agent)) {
    if (const std::string program = program_of(agent, *command);
        !program.empty() && !is_installed(program)) {
      add_once(review.missing_programs, program);
    }
  }
  for (const Subagent& subagent : agent.subagents) {
    add_agent(review, owner + subagent.tool + "'s ", subagent.definition.agent, scope_values);
  }
}

}  // namespace

AgentReview review_agent(const Agent& agent, const std::string& workspace,
                         const Variables& scope_values) {
  AgentReview review{.workspace = workspace, .missing_secrets = secret_names(agent)};
  add_agent(review, "", agent, scope_values);
  const Secrets present = secrets_of(agent);
  std::erase_if(review.missing_secrets,
                [&](const auto& name) { return !secret_value(present, name).empty(); });
  return review;
}

}  // namespace perdure
