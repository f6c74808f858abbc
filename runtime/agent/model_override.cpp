// What --model, --base-url and --api-key-env make of an agent's model.

#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>

#include "runtime/agent/agent_file.hpp"
#include "runtime/models/services.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "support/net/http.hpp"

namespace perdure {
namespace {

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
  old.api_key_env = old.api_key_env.empty() ? live.api_key_env : old.api_key_env;
  old.dialect = old.dialect == plain_dialect ? live.dialect : old.dialect;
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

}  // namespace perdure
