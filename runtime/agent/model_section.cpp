// [model], [[fallback]] and [summary_model], and what --model, --base-url and --api-key-env make of
// them.

#include <algorithm>
#include <cstdlib>
#include <utility>

#include <fmt/core.h>

#include "runtime/agent/sections.hpp"
#include "runtime/models/protocol.hpp"
#include "runtime/models/services.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "support/net/http.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Overrides.

// On a server that offers many makers' models, "qwen/x" is one of those.
const ModelService* service_wanted(const ModelSettings& old, const ModelOverride& model) {
  if (!model.base_url.empty() || old.base_url.empty()) {
    return service_meant(model.name, model.base_url);
  }
  const ModelService* host = service_at(old.base_url);
  const bool offers_many =
      host == nullptr ? old.provider != Provider::anthropic : host->offers_all_makers;
  const bool whole = model.name == old.name || (offers_many && is_open_model(model.name));
  return whole ? nullptr : service_named(model.name);
}

// Whether the model is this service's, perhaps behind a proxy.
bool is_served_by(const ModelSettings& model, const ModelService& service) {
  const ModelService* host = service_at(model.base_url);
  // Any server may speak the plain dialect, so that does not make one a proxy.
  const bool has_its_dialect =
      model.dialect == service.dialect && (host != nullptr || service.dialect != plain_dialect);
  return model.provider == service.provider && (host == nullptr || host == &service) &&
         (service.provider != Provider::openai_chat || has_its_dialect);
}

bool stays_with_provider(const ModelSettings& old, const ModelService* service,
                         const ModelOverride& model) {
  return model.name.empty() || ((model.base_url.empty() || model.base_url == old.base_url) &&
                                (service == nullptr || is_served_by(old, *service)));
}

// The same model at another address. Its secrets were meant for the old host.
void move_to(ModelSettings& settings, const std::string& url) {
  if (url_host(url) != url_host(settings.base_url)) {
    settings.api_key_env.clear();
    settings.env.clear();
    std::erase_if(settings.headers, [](const Header& header) {
      return header.value.find("${") != std::string::npos;
    });
  }
  if (settings.dialect == dialect_at(settings.base_url)) {
    settings.dialect = dialect_at(url);
  }
  settings.base_url = url;
}

// What the file says beside a recording is about the model that will replace it.
ModelSettings made_live(ModelSettings old, const ModelSettings& live) {
  old.provider = live.provider;
  old.name = live.name;
  old.base_url = live.base_url;
  if (old.api_key_env.empty()) {
    old.api_key_env = live.api_key_env;
  }
  if (old.dialect == plain_dialect) {
    old.dialect = live.dialect;
  }
  old.file.clear();
  return old;
}

bool limits_cost(const Agent& agent) {
  return agent.limits.cost > 0 || std::ranges::any_of(agent.subagents, [](const Subagent& child) {
           return !child.definition.agent.model && limits_cost(child.definition.agent);
         });
}

ModelSettings changed_model(Agent& agent, const ModelOverride& model) {
  const ModelSettings old = agent.model.value_or(model_at(nullptr, "", ""));
  const ModelService* service = service_wanted(old, model);
  ModelSettings next = model_at(service, model.name, model.base_url);
  if (old.base_url.empty()) {
    if (next.name.empty() || next.base_url.empty()) {
      throw bad_input(
          "this agent has no live model, so it needs a name and a URL, or a name that starts "
          "with " +
              service_prefixes(),
          ErrorCode::no_live_model);
    }
    return made_live(old, next);
  }
  const bool stays = stays_with_provider(old, service, model);
  if (stays) {
    const std::string name = model.name.empty() ? old.name : next.name;
    next = old;
    next.name = name;
    move_to(next, model.base_url.empty() ? old.base_url : model.base_url);
  }
  const auto known = std::ranges::find_if(agent.fallbacks, [&](const ModelSettings& fallback) {
    return fallback.name == next.name && fallback.base_url == next.base_url &&
           (next.name != old.name || next.base_url != old.base_url);
  });
  if (known != agent.fallbacks.end()) {
    next = *known;
    agent.fallbacks.erase(known);
  } else if (!stays) {
    if (limits_cost(agent)) {
      throw bad_input(
          fmt::format("the limit on cost needs the prices of {}: give it as [model] or as a "
                      "[[fallback]] in the agent file, and resume with that file",
                      model.name));
    }
    next.stream = old.stream;
    next.retries = old.retries;
    next.timeout = old.timeout;
  } else if (next.name != old.name && old.prices != Prices()) {
    log_warning(fmt::format("{} is counted at the prices of {}", next.name, old.name));
  }
  return next;
}

// Sections.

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
    if (name.empty()) {
      name = std::exchange(given.name, {});
    }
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

void override_model(Agent& agent, const ModelOverride& model) {
  if (model == ModelOverride()) {
    return;
  }
  if (const Refusal refusal = model.base_url.empty() ? Refusal() : check_url(model.base_url)) {
    throw bad_input("the model's URL: " + *refusal);
  }
  if (!model.api_key_env.empty() && std::getenv(model.api_key_env.c_str()) == nullptr) {
    throw bad_input(
        "the model's key is given as the name of an environment variable that is set, never a "
        "value");
  }
  ModelSettings settings = changed_model(agent, model);
  if (!model.api_key_env.empty()) {
    settings.api_key_env = model.api_key_env;
  }
  agent.model = std::move(settings);
}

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
