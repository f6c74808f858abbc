// [model], [[fallback]] and [summary_model], and what --model, --base-url and --api-key-env make of
// them.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "runtime/agent/sections.hpp"
#include "runtime/models/model_table.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/services.hpp"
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
  if (is_cloud(service) || is_cloud(dialect_of(model))) {
    return model.dialect == service.dialect;
  }
  const ModelService* host = service_at(model.base_url);
  // Any server may speak the plain dialect, so that does not make one a proxy.
  const bool has_its_dialect =
      model.dialect == service.dialect && (host != nullptr || service.dialect != plain_dialect);
  return model.provider == service.provider && (host == nullptr || host == &service) &&
         (service.provider != Provider::openai_chat || has_its_dialect);
}

// A cloud serves some of its models at other addresses than the rest.
bool is_served_alike(ModelSettings model, const std::string& other_name) {
  const std::string_view address = dialect_of(model).base_url;
  model.name = other_name;
  return dialect_of(model).base_url == address;
}

bool stays_with_provider(const ModelSettings& old, const ModelService* service,
                         const ModelOverride& model) {
  if (model.name.empty()) {
    return true;
  }
  if (!model.base_url.empty() && model.base_url != old.base_url) {
    return false;
  }
  if (service != nullptr) {
    return is_served_by(old, *service) &&
           is_served_alike(old, model.name.substr(service->name.size() + 1));
  }
  if (!is_served_alike(old, model.name)) {
    throw bad_input(fmt::format("{0} is served at another address than {1}; name it as {2}/{0}",
                                model.name, old.name, old.dialect));
  }
  return true;
}

bool has_key(const ModelSettings& model) {
  return !model.api_key_env.empty() || !model.api_key_command.words.empty();
}

// The same model at another address. Its secrets were meant for the old host.
void move_to(ModelSettings& settings, const std::string& url) {
  // A cloud's dialect is part of its protocol, which a proxy in front of it speaks too.
  if (settings.dialect == dialect_at(settings.base_url) &&
      (!is_cloud(dialect_of(settings)) || service_at(url) != nullptr)) {
    settings.dialect = dialect_at(url);
  }
  if (url_host(url) != url_host(settings.base_url)) {
    const ModelSettings there = model_at(nullptr, settings.name, url);
    settings.api_key_env = there.api_key_env;
    settings.api_key_command = there.api_key_command;
    if (settings.provider == Provider::openai_chat) {
      settings.provider = there.provider;
    }
    settings.env.clear();
    std::erase_if(settings.headers, [](const Header& header) {
      return header.value.find("${") != std::string::npos;
    });
  }
  settings.base_url = url;
}

// What the file says beside a recording is about the model that will replace it.
ModelSettings made_live(ModelSettings old, const ModelSettings& live) {
  old.provider = live.provider;
  old.name = live.name;
  old.base_url = live.base_url;
  if (!has_key(old)) {
    old.api_key_env = live.api_key_env;
    old.api_key_command = live.api_key_command;
  }
  if (old.dialect == plain_dialect) {
    old.dialect = live.dialect;
  }
  old.file.clear();
  old.listed = look_up(old);
  return old;
}

bool limits_cost(const Agent& agent) {
  return agent.limits.cost > 0 || std::ranges::any_of(agent.subagents, [](const Subagent& child) {
           return !child.definition.agent.model && limits_cost(child.definition.agent);
         });
}

// The model with another name or URL, at the same provider.
ModelSettings altered(const ModelSettings& old, const ModelService* service,
                      const ModelOverride& model) {
  ModelSettings next = old;
  if (!model.name.empty()) {
    next.name = model.name.substr(service != nullptr ? service->name.size() + 1 : 0);
    fit_to_cloud(next);
    next.provider = old.provider;
  }
  move_to(next, model.base_url.empty() ? old.base_url : model.base_url);
  // A row that the file named holds for that model wherever it is, but one that was found does not.
  const bool was_named = !old.listed.name.empty() && old.listed.name != look_up(old).name;
  if (next != old && (next.name != old.name || !was_named)) {
    next.listed = look_up(next);
  }
  return next;
}

ModelSettings changed_model(Agent& agent, const ModelOverride& model) {
  const ModelSettings old = agent.model.value_or(model_at(nullptr, "", ""));
  const ModelService* service = service_wanted(old, model);
  if (old.base_url.empty()) {
    const ModelSettings live = model_at(service, model.name, model.base_url);
    if (live.name.empty() || live.base_url.empty()) {
      throw bad_input(
          "this agent has no live model, so it needs a name and a URL, or a name that starts "
          "with " +
              service_prefixes(),
          ErrorCode::no_live_model);
    }
    return made_live(old, live);
  }
  const bool stays = stays_with_provider(old, service, model);
  ModelSettings next =
      stays ? altered(old, service, model) : model_at(service, model.name, model.base_url);
  const auto known = std::ranges::find_if(agent.fallbacks, [&](const ModelSettings& fallback) {
    return fallback.name == next.name && fallback.base_url == next.base_url &&
           (next.name != old.name || next.base_url != old.base_url);
  });
  if (known != agent.fallbacks.end()) {
    next = *known;
    agent.fallbacks.erase(known);
    return next;
  }
  if (!stays) {
    next.stream = old.stream;
    next.retries = old.retries;
    next.timeout = old.timeout;
    next.listed = look_up(next);
  } else if (next.name != old.name && old.prices) {
    log_warning(fmt::format("{} is counted at the prices of {}", next.name, old.name));
  }
  if (limits_cost(agent) && !prices_of(next) && (!stays || prices_of(old))) {
    throw bad_input(
        fmt::format("the limit on cost needs the prices of {}: give it as [model] or as a "
                    "[[fallback]] in the agent file, and resume with that file",
                    model.name.empty() ? next.name : model.name));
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

PriceTier read_tier(const Table& table) {
  if (!table.has("input") || !table.has("output")) {
    throw table.error("input", "'prices' needs 'input' and 'output', for a million tokens each");
  }
  const Money input = table.money("input", 0);
  return {static_cast<std::size_t>(table.integer("above", 1, 0)), input,
          table.money("cached", input), table.money("cache_write", input),
          table.money("output", 0)};
}

Prices read_prices(const Table& table) {
  table.allow({"input", "cached", "cache_write", "output", "tiers"});
  const PriceTier first = read_tier(table);
  Prices prices{first.input, first.cached, first.cache_write, first.output};
  for (const Table& tier : table.tables("tiers")) {
    tier.allow({"above", "input", "cached", "cache_write", "output"});
    const std::size_t below = prices.tiers.empty() ? 0 : prices.tiers.back().above;
    prices.tiers.push_back(read_tier(tier));
    if (prices.tiers.back().above <= below) {
      throw tier.error("above", "each tier needs an 'above' that is higher than the one before");
    }
  }
  return prices;
}

ListedModel read_listing(const Table& table, const ModelSettings& model) {
  if (!table.has("listed_as")) {
    return look_up(model);
  }
  const std::optional<ListedModel> listed = listed_as(table.text("listed_as"), model);
  if (!listed) {
    throw table.error("listed_as",
                      fmt::format("the table of models of {} has no '{}'; its names start with "
                                  "their service, as in \"openai/gpt-5.5\"",
                                  model_table_date(), brief(table.text("listed_as"), 100)));
  }
  return *listed;
}

// Its script stays where it is, as it may hold a credential.
KeyCommand read_key_command(const Table& table, const Agent& agent) {
  Agent bare{.source = agent.source};
  const Command command = read_command(table, "api_key_command", bare);
  const std::filesystem::path folder = std::filesystem::path(agent.source).parent_path();
  KeyCommand read{command.words, folder};
  if (command.script) {
    read.script = (folder / command.words[*command.script]).lexically_normal();
    read.words[*command.script] = read.script;
  }
  return read;
}

bool is_key_header(const Header& header) {
  const std::string name = fold_case(header.name);
  return name == "authorization" || name == "api-key" || name == "x-api-key";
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
  read_pricing(table, model);
  model.cache_lifetime = table.duration("cache_lifetime", usual_cache_lifetime(model));
  model.tokenize_url = table.text("tokenize_url");
  if (table.has("tokenizer")) {
    model.tokenizer = named_file(table, "tokenizer", agent);
  }
}

ModelSettings read_settings(const Table& table, const Agent& agent, ModelOverride& given) {
  table.allow({"provider",
               "name",
               "base_url",
               "api_key_env",
               "dialect",
               "stream",
               "context_window",
               "max_output_tokens",
               "extra",
               "headers",
               "env",
               "images",
               "prices",
               "cache_lifetime",
               "retries",
               "timeout",
               "file",
               "tokenizer",
               "tokenize_url",
               "api_key_command",
               "listed_as"});
  for (const char* key : {"base_url", "tokenize_url"}) {
    if (const Refusal refusal = table.has(key) ? check_url(table.text(key)) : Refusal()) {
      throw table.error(key, fmt::format("'{}': {}", key, *refusal));
    }
  }
  ModelSettings model = read_address(table, given);
  model.dialect = table.one_of("dialect", dialect_names(), model.dialect);
  fit_to_cloud(model);
  model.provider = read_provider(table, model.provider);
  read_credentials(table, agent, model);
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

std::string lack_of_prices(const ModelSettings& model) {
  return fmt::format(
      "a limit on cost needs the prices of {}, which the table of models of {} does not have: give "
      "them for a million tokens, as in prices = {{ input = 3, output = 15 }}",
      model.name.empty() ? "the model" : brief(model.name, 100), model_table_date());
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
  if (root.table("limits").has("cost") && !prices_of(model)) {
    throw table.error("prices", fmt::format("under {}, {}", section, lack_of_prices(model)));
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
    settings.api_key_command = {};
  }
  agent.model = std::move(settings);
}

Refusal check_prices(const Agent& agent, bool is_under_limit) {
  const bool is_limited = is_under_limit || agent.limits.cost > 0;
  for (const ModelSettings* model : chat_models_of(agent)) {
    if (is_limited && !prices_of(*model)) {
      return fmt::format("in {}, {}", agent.name, lack_of_prices(*model));
    }
  }
  for (const Subagent& subagent : agent.subagents) {
    if (Refusal refusal = check_prices(definition_under(agent, subagent).agent, is_limited)) {
      return refusal;
    }
  }
  return {};
}

void read_pricing(const Table& table, ModelSettings& model) {
  if (const Table prices = table.table("prices"); prices.exists()) {
    model.prices = read_prices(prices);
  }
  model.listed = read_listing(table, model);
}

void read_credentials(const Table& table, const Agent& agent, ModelSettings& model) {
  model.env = table.texts("env");
  for (const std::string& name : model.env) {
    check_variable_name(table, "env", name);
  }
  model.headers = read_headers(table.table("headers"), model.env);
  if (table.has("api_key_env") && table.has("api_key_command")) {
    throw table.error("api_key_command", "give 'api_key_env' or 'api_key_command', not both");
  }
  // A key that the file gives in any way takes the place of the service's usual one.
  if (table.has("api_key_env") || table.has("api_key_command") ||
      std::ranges::any_of(model.headers, is_key_header)) {
    model.api_key_env = table.text("api_key_env");
    model.api_key_command =
        table.has("api_key_command") ? read_key_command(table, agent) : KeyCommand();
  }
  if (table.has("api_key_env")) {
    check_variable_name(table, "api_key_env", model.api_key_env);
  }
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
