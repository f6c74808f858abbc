#include "runtime/agent/services.hpp"

#include <algorithm>
#include <array>

#include "support/net/http.hpp"

namespace perdure {
namespace {

constexpr std::array<ModelService, 8> services = {{
    {"anthropic/", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", Provider::anthropic},
    {"openai/", "https://api.openai.com/v1", "OPENAI_API_KEY", Provider::openai_responses,
     Dialect::openai, "openai/gpt-oss"},
    {"gemini/", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY",
     Provider::openai_chat, Dialect::gemini},
    {"deepseek/", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", Provider::openai_chat,
     Dialect::deepseek, "deepseek/deepseek-r1"},
    {"qwen/", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY",
     Provider::openai_chat, Dialect::qwen, "qwen/"},
    {"mistral/", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", Provider::openai_chat,
     Dialect::mistral},
    {"openrouter/", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", Provider::openai_chat,
     Dialect::openrouter},
    {"ollama/", "http://127.0.0.1:11434/v1", "", Provider::openai_chat, Dialect::ollama},
}};

template <class Predicate>
const ModelService* find_service(Predicate matches) {
  const auto* found = std::ranges::find_if(services, matches);
  return found == services.end() ? nullptr : found;
}

}  // namespace

const ModelService* service_named(std::string_view model_name) {
  return find_service([&](const ModelService& service) {
    return model_name.starts_with(service.prefix) && model_name != service.prefix;
  });
}

// Ollama shares its host with every other local server, and DashScope has one for each region.
const ModelService* service_at(const std::string& url) {
  const std::string host = url_host(url);
  return find_service([&](const ModelService& service) {
    if (service.dialect == Dialect::ollama) {
      return url == service.base_url;
    }
    if (service.dialect == Dialect::qwen) {
      return host == "dashscope.aliyuncs.com" || host == "dashscope-intl.aliyuncs.com" ||
             host == "dashscope-us.aliyuncs.com";
    }
    return host == url_host(std::string(service.base_url));
  });
}

const ModelService* maker_of(Provider protocol) {
  return find_service([&](const ModelService& service) {
    return service.provider == protocol && protocol != Provider::openai_chat;
  });
}

bool is_open_model(std::string_view model_name) {
  const ModelService* named = service_named(model_name);
  return named != nullptr && !named->open_models.empty() &&
         model_name.starts_with(named->open_models);
}

const ModelService* service_meant(std::string_view model_name, const std::string& url) {
  const ModelService* named = service_named(model_name);
  if (named == nullptr || url.empty()) {
    return named;
  }
  if (const ModelService* host = service_at(url)) {
    const bool has_prefixes =
        host->dialect == Dialect::openrouter || host->dialect == Dialect::ollama;
    return host == named || !has_prefixes ? named : nullptr;
  }
  return is_open_model(model_name) ? nullptr : named;
}

Dialect dialect_at(const std::string& url) {
  const ModelService* service = service_at(url);
  return service != nullptr ? service->dialect : Dialect::plain;
}

ModelSettings model_at(const ModelService* service, std::string_view name, const std::string& url) {
  ModelSettings model{.name = std::string(name),
                      .base_url = url,
                      .dialect = dialect_at(url),
                      .stream = true,
                      .retries = 4,
                      .timeout = 600'000};
  if (service == nullptr) {
    return model;
  }
  model.provider = service->provider;
  model.name.erase(0, name.starts_with(service->prefix) ? service->prefix.size() : 0);
  model.base_url = url.empty() ? service->base_url : url;
  const bool own_server = service_at(model.base_url) == service;
  model.api_key_env = own_server ? service->api_key_env : "";
  if (own_server || service->provider == Provider::openai_chat) {
    model.dialect = service->dialect;
  }
  return model;
}

}  // namespace perdure
