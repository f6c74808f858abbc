#include "runtime/models/services.hpp"

#include <algorithm>

#include "support/net/http.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

const std::vector<ModelService>& services() {
  static const std::vector<ModelService> rows = {
      {.name = "anthropic",
       .base_url = "https://api.anthropic.com/v1",
       .api_key_env = "ANTHROPIC_API_KEY",
       .provider = Provider::anthropic,
       .dialect = plain_dialect,
       .trace_name = "anthropic"},
      {.name = "openai",
       .base_url = "https://api.openai.com/v1",
       .api_key_env = "OPENAI_API_KEY",
       .provider = "openai_responses",
       .rules = {.max_tokens_field = "max_completion_tokens"},
       .window = WindowProbe::none,
       .open_models = "openai/gpt-oss"},
      {.name = "gemini",
       .base_url = "https://generativelanguage.googleapis.com/v1beta/openai",
       .api_key_env = "GEMINI_API_KEY",
       .rules = {.needs_signed_calls = true},
       .window = WindowProbe::none,
       .trace_name = "gcp.gemini"},
      {.name = "deepseek",
       .base_url = "https://api.deepseek.com/v1",
       .api_key_env = "DEEPSEEK_API_KEY",
       .rules = {.needs_reasoning_content = true},
       .window = WindowProbe::none,
       .trace_name = "deepseek",
       .open_models = "deepseek/deepseek-r1"},
      {.name = "qwen",
       .base_url = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
       .other_hosts = {"dashscope.aliyuncs.com", "dashscope-us.aliyuncs.com"},
       .api_key_env = "DASHSCOPE_API_KEY",
       .rules = {.thinks_only_in_stream = true},
       .window = WindowProbe::none,
       .open_models = "qwen/"},
      {.name = "mistral",
       .base_url = "https://api.mistral.ai/v1",
       .api_key_env = "MISTRAL_API_KEY",
       .rules = {.seed_field = "random_seed",
                 .takes_stream_options = false,
                 .takes_user_after_tool = false},
       .trace_name = "mistral_ai"},
      {.name = "openrouter",
       .base_url = "https://openrouter.ai/api/v1",
       .api_key_env = "OPENROUTER_API_KEY",
       .offers_all_makers = true},
      {.name = "ollama", .base_url = "http://127.0.0.1:11434/v1", .is_local = true},
  };
  return rows;
}

template <class Predicate>
const ModelService* find_service(Predicate matches) {
  const auto found = std::ranges::find_if(services(), matches);
  return found == services().end() ? nullptr : &*found;
}

std::string prefix_of(const ModelService& service) { return std::string(service.name) + '/'; }

}  // namespace

std::string service_prefixes() {
  std::vector<std::string> prefixes(services().size() - 1);
  std::transform(services().begin(), services().end() - 1, prefixes.begin(), prefix_of);
  return join(prefixes, ", ") + " or " + prefix_of(services().back());
}

std::vector<std::string> dialect_names() {
  std::vector<std::string> names = {plain_dialect};
  for (const ModelService& service : services()) {
    if (std::ranges::count(names, service.dialect) == 0) {
      names.emplace_back(service.dialect);
    }
  }
  return names;
}

const ModelService& dialect_of(const ModelSettings& model) {
  static const ModelService plain{.name = plain_dialect, .window = WindowProbe::any};
  const ModelService* found =
      find_service([&](const ModelService& service) { return service.name == model.dialect; });
  return found != nullptr ? *found : plain;
}

std::string_view trace_name(const ModelSettings& model) {
  const ModelService* maker = maker_of(model.provider);
  return (maker != nullptr ? *maker : dialect_of(model)).trace_name;
}

const ModelService* service_named(std::string_view model_name) {
  return find_service([&](const ModelService& service) {
    return model_name.starts_with(prefix_of(service)) && model_name != prefix_of(service);
  });
}

const ModelService* service_at(const std::string& url) {
  const std::string host = url_host(url);
  return find_service([&](const ModelService& service) {
    return service.is_local ? url == service.base_url
                            : host == url_host(std::string(service.base_url)) ||
                                  std::ranges::count(service.other_hosts, host) > 0;
  });
}

const ModelService* maker_of(std::string_view provider) {
  return find_service([&](const ModelService& service) {
    return service.provider == provider && provider != Provider::openai_chat;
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
    const bool has_prefixes = host->offers_all_makers || host->is_local;
    return host == named || !has_prefixes ? named : nullptr;
  }
  return is_open_model(model_name) ? nullptr : named;
}

std::string_view dialect_at(const std::string& url) {
  const ModelService* service = service_at(url);
  return service != nullptr ? service->dialect : plain_dialect;
}

ModelSettings model_at(const ModelService* service, std::string_view name, const std::string& url) {
  ModelSettings model{.name = std::string(name),
                      .base_url = url,
                      .dialect = std::string(dialect_at(url)),
                      .stream = true,
                      .retries = 4,
                      .timeout = 600'000};
  if (service == nullptr) {
    return model;
  }
  model.provider = service->provider;
  model.name.erase(0, name.starts_with(prefix_of(*service)) ? service->name.size() + 1 : 0);
  model.base_url = url.empty() ? service->base_url : url;
  const bool own_server = service_at(model.base_url) == service;
  model.api_key_env = own_server ? service->api_key_env : "";
  if (own_server || service->provider == Provider::openai_chat) {
    model.dialect = service->dialect;
  }
  return model;
}

}  // namespace perdure
