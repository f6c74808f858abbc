// [model], [[fallback]] and [summary_model].

#include <utility>

#include <fmt/core.h>

#include "runtime/agent/sections.hpp"
#include "runtime/models/protocol.hpp"
#include "runtime/models/services.hpp"
#include "support/error_codes.hpp"
#include "support/net/http.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// An agent file writes a protocol's name with dashes.
std::string read_provider(const Table& table, const std::string& otherwise) {
  std::vector<std::string> names;
  for (const Protocol& protocol : protocols()) {
    names.push_back(replace_all(std::string(protocol.name), "_", "-"));
  }
  names.emplace_back(Provider::replay);
  return replace_all(table.one_of("provider", names, otherwise), "-", "_");
}

std::string read_extra(const Table& table, const ModelSettings& model) {
  const Json extra = table.object("extra");
  for (const std::string_view own : protocol_of(model).own_fields) {
    if (extra.find(own) != nullptr) {
      throw table.error(
          "extra", fmt::format("'extra' cannot set '{}': {}", own,
                               own.starts_with("max_") ? "set 'max_output_tokens' beside 'extra'"
                                                       : "Perdure does"));
    }
  }
  return extra.is_null() ? "" : serialize(extra);
}

Prices read_prices(const Table& table) {
  table.allow({"input", "cached", "cache_write", "output"});
  if (table.exists() && !(table.has("input") && table.has("output"))) {
    throw table.error("input", "'prices' needs 'input' and 'output', for a million tokens each");
  }
  const Money input = table.money("input", 0);
  return {input, table.money("cached", input), table.money("cache_write", input),
          table.money("output", 0)};
}

// Beside a URL in the file, a name is the server's own, prefix and all. `given` is the command
// line's: what of it the file leaves open is taken out of it.
ModelSettings read_address(const Table& table, ModelOverride& given) {
  std::string name = table.text("name");
  const std::string provider = read_provider(table, Provider::openai_chat);
  if (provider == Provider::replay) {
    return model_at(nullptr, name, "");
  }
  if (const std::string url = table.text("base_url"); !url.empty()) {
    name = name.empty() ? std::exchange(given.name, {}) : name;
    const ModelService* named = service_named(name);
    return model_at(named == service_at(url) ? named : nullptr, name, url);
  }
  const bool names_service = service_named(name) != nullptr || maker_of(provider) != nullptr;
  if (!given.name.empty() && (name.empty() || !names_service)) {
    name = std::exchange(given.name, {});
  }
  // A service has an address already, and the file's key is meant for that one.
  const bool has_address = names_service && !is_open_model(name);
  const bool takes_url = !has_address && given.name.empty() && !check_url(given.base_url);
  const std::string url = takes_url ? std::exchange(given.base_url, {}) : "";
  const ModelService* service = service_meant(name, url);
  return model_at(service == nullptr && url.empty() ? maker_of(provider) : service, name, url);
}

void read_counting(const Table& table, const Agent& agent, ModelSettings& model) {
  model.context_window = static_cast<std::size_t>(table.integer("context_window", 256, 0));
  model.max_output_tokens = static_cast<std::size_t>(table.integer("max_output_tokens", 1, 0));
  model.prices = read_prices(table.table("prices"));
  model.tokenize_url = table.text("tokenize_url");
  if (table.has("tokenizer")) {
    model.tokenizer = named_file(table, "tokenizer", agent);
  }
}

ModelSettings read_settings(const Table& table, const Agent& agent, ModelOverride& given) {
  table.allow({"provider", "name", "base_url", "api_key_env", "dialect", "stream", "context_window",
               "max_output_tokens", "extra", "headers", "env", "images", "prices", "retries",
               "timeout", "file", "tokenizer", "tokenize_url"});
  for (const char* key : {"base_url", "tokenize_url"}) {
    if (const Refusal refusal = table.has(key) ? check_url(table.text(key)) : Refusal()) {
      throw table.error(key, fmt::format("'{}': {}", key, *refusal));
    }
  }
  ModelSettings model = read_address(table, given);
  model.provider = read_provider(table, model.provider);
  model.dialect = table.one_of("dialect", dialect_names(), model.dialect);
  read_credentials(table, model);
  model.extra = read_extra(table, model);
  model.stream = table.flag("stream", model.stream);
  model.images = table.flag("images", model.images);
  model.retries = table.integer("retries", 0, model.retries);
  model.timeout = table.seconds("timeout", model.timeout);
  read_counting(table, agent, model);
  return model;
}

void check_address(const Table& table, const ModelSettings& model, std::string_view section) {
  const ErrorCode code = section == "[model]" ? ErrorCode::no_live_model : ErrorCode::none;
  if (model.name.empty()) {
    throw bad_input(table.error("name", fmt::format("{} needs a 'name'", section)).what(), code);
  }
  if (model.base_url.empty()) {
    const std::string lack = fmt::format("{} needs a 'base_url', or a name that starts with {}",
                                         section, service_prefixes());
    throw bad_input(table.error("base_url", lack).what(), code);
  }
}

// A model other than [model], which the command line does not change.
ModelSettings read_helper(const Table& root, const Table& table, const Agent& agent,
                          std::string_view section) {
  ModelOverride none;
  ModelSettings model = read_settings(table, agent, none);
  if (model.provider == Provider::replay) {
    throw table.error("provider", section == "[summary_model]"
                                      ? "summaries cannot be replayed; set summarizer = \"extract\""
                                      : "a fallback cannot be a recording");
  }
  check_address(table, model, section);
  if (root.table("limits").has("cost") && !table.has("prices")) {
    throw table.error("prices", fmt::format("a limit on cost needs 'prices' under {}; for a model "
                                            "that is free, prices = {{ input = 0, output = 0 }}",
                                            section));
  }
  return model;
}

}  // namespace

void read_credentials(const Table& table, ModelSettings& model) {
  if (table.has("api_key_env")) {
    model.api_key_env = table.text("api_key_env");
    check_variable_name(table, "api_key_env", model.api_key_env);
  }
  model.env = table.texts("env");
  for (const std::string& name : model.env) {
    check_variable_name(table, "env", name);
  }
  model.headers = read_headers(table.table("headers"), model.env);
}

void read_models(const Table& root, const ModelOverride& model, Agent& agent) {
  if (const Table summary = root.table("summary_model"); summary.exists()) {
    agent.summary_model = read_helper(root, summary, agent, "[summary_model]");
  }
  const std::vector<Table> fallbacks = root.value("fallback").is_object()
                                           ? std::vector{root.table("fallback")}
                                           : root.tables("fallback");
  for (const Table& fallback : fallbacks) {
    agent.fallbacks.push_back(read_helper(root, fallback, agent, "[[fallback]]"));
  }
  const Table table = root.table("model");
  ModelOverride rest = model;
  if (table.exists()) {
    agent.model = read_settings(table, agent, rest);
  }
  agent.limits.cost = root.table("limits").money("cost", 0);  // The override has to know of it.
  override_model(agent, rest);
  if (!agent.model) {
    if (!fallbacks.empty()) {
      throw root.error("fallback", "a [[fallback]] needs a [model] to stand in for");
    }
  } else if (agent.model->provider == Provider::replay) {
    agent.model->file = attach_file(table, "file", agent).path;
  } else {
    check_address(table, *agent.model, "[model]");
  }
}

}  // namespace perdure
