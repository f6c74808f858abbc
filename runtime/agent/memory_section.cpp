// `knowledge`, [memory], [embedding_model] and [rerank_model].

#include <filesystem>

#include <fmt/format.h>
#include <unistd.h>

#include "runtime/agent/sections.hpp"
#include "runtime/models/protocols/services.hpp"
#include "state/definition/template.hpp"
#include "support/net/http.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr int most_notes = 100;

std::size_t read_count(const Table& table, std::string_view key, std::size_t otherwise) {
  const int count = table.integer(key, 1, static_cast<int>(otherwise));
  if (count > most_notes) {
    throw table.error(key, fmt::format("'{}' is at most {}", key, most_notes));
  }
  return count;
}

void read_scopes(const Table& table, MemorySettings& memory) {
  memory.writes = table.text("write");
  memory.reads =
      table.value("read").is_string() ? std::vector{table.text("read")} : table.texts("read");
  if (!table.has("read") && table.has("write")) {
    memory.reads = {memory.writes};
  }
  for (const std::string& scope : scope_templates(memory)) {
    const char* key = scope == memory.writes ? "write" : "read";
    table.throw_if_refused(key, check_scope_template(scope));
  }
  memory.writes_per_user = !table.flag("share", false) && !memory.writes.empty() &&
                           !uses_variable(placeholders(memory.writes), "user");
}

// A search goes on without these, so it does not wait as long for them as for a reply.
std::optional<ModelSettings> read_service(const Table& root, std::string_view key,
                                          const Agent& agent) {
  const Table table = root.table(key);
  if (!table.exists()) {
    return std::nullopt;
  }
  table.allow({"provider", "name", "base_url", "api_key_env", "api_key_command", "headers", "env",
               "extra", "retries", "timeout", "prices", "listed_as"});
  const std::string name = table.required_text("name");
  const std::string url = table.text("base_url");
  if (const Refusal refusal = url.empty() ? Refusal() : check_url(url)) {
    throw table.error("base_url", "'base_url': " + *refusal);
  }
  const ModelService* named = service_named(name);
  ModelSettings model =
      model_at(url.empty() || named == service_at(url) ? named : nullptr, name, url);
  if (model.base_url.empty() || model.provider == Provider::anthropic) {
    throw table.error("base_url",
                      fmt::format("[{}] needs the 'base_url' of an OpenAI-compatible server", key));
  }
  static_cast<void>(table.one_of("provider", {"openai-chat"}, {}));
  model.provider = Provider::openai_chat;
  read_credentials(table, agent, model);
  model.extra = table.has("extra") ? serialize(table.object("extra")) : "";
  read_pricing(table, model);
  model.retries = table.integer("retries", 0, 2);
  model.timeout = table.seconds("timeout", 30'000);
  return model;
}

}  // namespace

MemorySettings default_memory() {
  return {.top = 5,
          .tokens = 2000,
          .vector_weight = 60,
          .min_overlap = 35,
          .min_similarity = 40,
          .keep = 3,
          .min_score = 55};
}

void read_memory(const Table& root, Agent& agent) {
  agent.embedding_model = read_service(root, "embedding_model", agent);
  agent.rerank_model = read_service(root, "rerank_model", agent);
  const Table table = root.table("memory");
  if (!table.exists() && !root.has("knowledge")) {
    return;
  }
  table.allow({"read", "write", "share", "tags", "turns", "top", "tokens", "vector_weight",
               "min_overlap", "min_similarity", "judge", "keep", "min_score"});
  MemorySettings& memory = agent.memory = default_memory();
  read_scopes(table, memory);
  for (const std::string& path : root.texts("knowledge")) {
    const fs::path given = fs::path(agent.source).parent_path() / path;
    if (access(given.c_str(), R_OK) != 0) {
      throw root.error("knowledge", system_failure("cannot read " + given.string()).what());
    }
    memory.knowledge.push_back(fs::canonical(given));
  }
  memory.tags = table.texts("tags");
  table.throw_if_refused("tags", check_note("any", memory.tags));
  memory.turns = table.flag("turns", true) && !memory.writes.empty();
  memory.top = read_count(table, "top", memory.top);
  memory.keep = read_count(table, "keep", memory.keep);
  memory.tokens = table.integer("tokens", 100, static_cast<int>(memory.tokens));
  memory.vector_weight = table.share("vector_weight", memory.vector_weight);
  memory.min_overlap = table.share("min_overlap", memory.min_overlap);
  memory.min_similarity = table.share("min_similarity", memory.min_similarity);
  memory.min_score = table.share("min_score", memory.min_score);
  memory.judge = table.flag("judge", false);
  if (memory.judge && (agent.rerank_model || judge_of(agent) == nullptr)) {
    throw table.error("judge",
                      "a judge needs a live [model] or a [summary_model], and no [rerank_model]");
  }
}

void read_scope_defaults(const Table& variables, Agent& agent) {
  const std::vector<std::string> paths = scope_placeholders(agent);
  for (const std::string& name : variables.keys()) {
    if (uses_variable(paths, name)) {
      assign(agent.memory.defaults, {{name, serialize(variables.value(name))}});
    }
  }
}

}  // namespace perdure
