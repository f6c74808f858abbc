#include "runtime/host/host.hpp"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/sessions/scripts.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "tools/workspace.hpp"

namespace perdure {

namespace fs = std::filesystem;

void require_tools(const Host& host, const Agent& agent) {
  if (agent.reviews_answer && host.functions == nullptr) {
    throw bad_input("its answers are validated by the program that began this session",
                    ErrorCode::needs_functions);
  }
  for (const Tool& tool : agent.tools) {
    require_sandbox(tool);
    if (tool.kind == ToolKind::function && host.functions == nullptr) {
      throw bad_input(
          fmt::format("the tool {} is a function in the program that began this session",
                      tool.name),
          ErrorCode::needs_functions);
    }
  }
  for (const Subagent& subagent : agent.subagents) {
    require_tools(host, subagent.definition.agent);
  }
}

ToolSite site_for(const Host& host, const Journal& journal, const ToolSite* parent) {
  const OpenStore& storage = *host.storage;
  const Session& session = journal.session();
  const Agent& agent = session.config.agent;
  ToolSite site{.lock_file = call_locks(storage, journal.owner()),
                .store = storage.directory,
                .read_only = original_paths(agent),
                .secrets = secrets_of(agent),
                .servers = agent.servers};
  for (const Skill& skill : agent.skills) {
    site.skills.push_back({folder_variable(skill), skill.folder});
  }
  if (parent != nullptr) {
    site.source = parent->source;
    site.read_only = parent->read_only;
    // Under names that nothing asks for, so that they are redacted and never handed out.
    for (const auto& [name, value, secrecy] : parent->secrets) {
      site.secrets.push_back({name + " of its parent", value, secrecy});
    }
  }
  if (host.guarded_files) {
    std::ranges::move(host.guarded_files(), std::back_inserter(site.read_only));
  }
  for (const Tool& tool : agent.tools) {
    for (const std::string& name : tool.env) {
      if (secret_value(site.secrets, name).empty()) {
        log_warning(fmt::format("{} is not set, so {} runs without it", name, tool.name));
      }
    }
  }
  return site;
}

const Tiktoken* vocabulary_of(Host& host, const Agent& agent) {
  if (!agent.model || agent.model->tokenizer.empty()) {
    return nullptr;
  }
  const std::string& path = agent.model->tokenizer;
  std::error_code missing;
  const fs::file_time_type written = fs::last_write_time(path, missing);
  if (missing) {
    log_warning(path + " is missing, so tokens are estimated");
    return nullptr;
  }
  const std::scoped_lock lock(host.vocabularies_mutex);
  return &host.vocabularies.try_emplace({path, written}, path).first->second;
}

}  // namespace perdure
