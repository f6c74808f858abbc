#include "runtime/models/protocols/services.hpp"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>
#include <fnmatch.h>

#include "support/net/http.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr const char* openai_responses = "openai_responses";

constexpr ChatRules openai_rules{.max_tokens_field = "max_completion_tokens",
                                 .takes_schema = SchemaUse::always};
constexpr ChatRules gemini_rules{.needs_signed_calls = true, .needs_properties = true};

// A name that starts with a region, as in us.anthropic.*, is an inference profile. Those are served
// by bedrock-runtime, and plain names by bedrock-mantle, which takes every key as a bearer token.
ModelService bedrock(const char* models, std::string_view base_url, std::string_view provider) {
  const bool is_mantle = base_url.starts_with("https://bedrock-mantle");
  return {.name = "bedrock",
          .models = models,
          .base_url = base_url,
          .other_hosts = {"bedrock-mantle.*.api.aws", "bedrock-runtime.[a-z][a-z]-*.amazonaws.com"},
          .api_key_env = "AWS_BEARER_TOKEN_BEDROCK",
          .key_form = is_mantle ? KeyForm::bearer : KeyForm::by_protocol,
          .provider = provider,
          .rules = {.max_tokens_field = "max_completion_tokens"},
          .window = WindowProbe::none,
          .trace_name = "aws.bedrock"};
}

ModelService vertex(const char* models, std::string_view provider, ChatRules rules) {
  const bool is_claude = provider == Provider::anthropic;
  return {.name = "vertex",
          .models = models,
          .base_url = is_claude ? "{vertex}" : "{vertex}/endpoints/openapi",
          .other_hosts = {"aiplatform.googleapis.com", "*-aiplatform.googleapis.com",
                          "aiplatform.*.rep.googleapis.com"},
          .api_key_command = {"gcloud", "auth", "print-access-token"},
          .key_form = KeyForm::bearer,
          .provider = provider,
          .rules = rules,
          .window = WindowProbe::none,
          .trace_name = "gcp.vertex_ai",
          .offers_all_makers = true,
          .usual_maker = is_claude ? "" : "google/",
          .names_model_in_path = is_claude};
}

// Of a service's rows, the first that is for a model holds, and the last is for all.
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
       .provider = openai_responses,
       .rules = openai_rules,
       .window = WindowProbe::none,
       .open_models = "openai/gpt-oss"},
      {.name = "gemini",
       .base_url = "https://generativelanguage.googleapis.com/v1beta/openai",
       .api_key_env = "GEMINI_API_KEY",
       .rules = gemini_rules,
       .window = WindowProbe::none,
       .trace_name = "gcp.gemini"},
      {.name = "deepseek",
       .base_url = "https://api.deepseek.com/v1",
       .api_key_env = "DEEPSEEK_API_KEY",
       .rules = {.needs_reasoning_content = true, .takes_schema = SchemaUse::never},
       .window = WindowProbe::none,
       .trace_name = "deepseek",
       .open_models = "deepseek/deepseek-r1"},
      {.name = "qwen",
       .base_url = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
       .other_hosts = {"dashscope.aliyuncs.com", "dashscope-us.aliyuncs.com"},
       .api_key_env = "DASHSCOPE_API_KEY",
       .rules = {.thinks_only_in_stream = true,
                 .throttles_as_quota = true,
                 .takes_schema = SchemaUse::never},
       .window = WindowProbe::none,
       .open_models = "qwen/"},
      {.name = "mistral",
       .base_url = "https://api.mistral.ai/v1",
       .api_key_env = "MISTRAL_API_KEY",
       .rules = {.seed_field = "random_seed",
                 .takes_stream_options = false,
                 .takes_user_after_tool = false,
                 .needs_cache_key = true},
       .trace_name = "mistral_ai"},
      {.name = "openrouter",
       .base_url = "https://openrouter.ai/api/v1",
       .api_key_env = "OPENROUTER_API_KEY",
       .rules = {.marks_claude_cache = true},
       .offers_all_makers = true},
      {.name = "groq",
       .base_url = "https://api.groq.com/openai/v1",
       .api_key_env = "GROQ_API_KEY",
       .rules = {.max_tokens_field = "max_completion_tokens", .takes_schema = SchemaUse::never},
       .trace_name = "groq",
       .offers_all_makers = true},
      {.name = "xai",
       .base_url = "https://api.x.ai/v1",
       .api_key_env = "XAI_API_KEY",
       .rules = openai_rules,
       .window = WindowProbe::none,
       .trace_name = "x_ai"},
      {.name = "azure",
       .base_url = "{azure}/openai/v1",
       .other_hosts = {"*.openai.azure.com", "*.cognitiveservices.azure.com",
                       "*.services.ai.azure.com"},
       .api_key_env = "AZURE_OPENAI_API_KEY",
       .key_form = KeyForm::azure,
       .provider = openai_responses,
       .rules = openai_rules,
       .window = WindowProbe::none,
       .trace_name = "azure.ai.openai"},
      bedrock("*.anthropic.*", "https://bedrock-runtime.{aws}.amazonaws.com/anthropic",
              Provider::anthropic),
      bedrock("anthropic.*", "https://bedrock-mantle.{aws}.api.aws/anthropic", Provider::anthropic),
      bedrock("*.openai.gpt-[!o]*", "https://bedrock-runtime.{aws}.amazonaws.com/openai/v1",
              openai_responses),
      bedrock("openai.gpt-[!o]*", "https://bedrock-mantle.{aws}.api.aws/openai/v1",
              openai_responses),
      bedrock("xai.*", "https://bedrock-mantle.{aws}.api.aws/openai/v1", Provider::openai_chat),
      bedrock("google.gemma-4*", "https://bedrock-mantle.{aws}.api.aws/openai/v1",
              Provider::openai_chat),
      bedrock("*", "https://bedrock-mantle.{aws}.api.aws/v1", Provider::openai_chat),
      vertex("claude*", Provider::anthropic, {}),
      vertex("*gemini*", Provider::openai_chat, gemini_rules),
      vertex("*", Provider::openai_chat, {}),
      {.name = "lmstudio",
       .base_url = "http://127.0.0.1:1234/v1",
       .window = WindowProbe::lm_studio,
       .is_local = true},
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

const ModelService* row_for(std::string_view service_name, const std::string& model_name) {
  return find_service([&](const ModelService& service) {
    return service.name == service_name && fnmatch(service.models, model_name.c_str(), 0) == 0;
  });
}

// With slashes for dots, a wildcard stays within one label of the host's name.
bool is_host_of(const ModelService& service, const std::string& host) {
  const auto matches = [&](std::string_view pattern) {
    return fnmatch(replace_all(pattern, ".", "/").c_str(), replace_all(host, ".", "/").c_str(),
                   FNM_PATHNAME) == 0;
  };
  // Parsing the URL of every service would take most of the time to read an agent file.
  const bool may_be_own =
      !is_cloud(service) && service.base_url.find(host) != std::string_view::npos;
  return (may_be_own && host == url_host(std::string(service.base_url))) ||
         std::ranges::any_of(service.other_hosts, matches);
}

// The value of the first variable that is set, which is to become part of a URL.
std::string setting_from(const ModelService& service, std::initializer_list<const char*> variables,
                         std::string_view also_allowed, std::string otherwise = {}) {
  for (const char* variable : variables) {
    const char* found = std::getenv(variable);
    const std::string_view value = trim(found != nullptr ? found : "");
    if (!std::ranges::all_of(value, [&](char c) {
          return is_alphanumeric(c) || also_allowed.find(c) != std::string_view::npos;
        })) {
      throw bad_input(fmt::format("{} has characters that it cannot have", variable));
    }
    if (!value.empty()) {
      return std::string(value);
    }
  }
  if (otherwise.empty()) {
    throw bad_input(fmt::format("a model of {}/ needs the environment variable {}, or a 'base_url'",
                                service.name, *variables.begin()));
  }
  return otherwise;
}

std::string azure_endpoint(const ModelService& service) {
  std::string url = setting_from(service, {"AZURE_OPENAI_ENDPOINT"}, "-._:/[]");
  throw_if_refused(check_url(url), "AZURE_OPENAI_ENDPOINT: ");
  for (const std::string_view end : {"/", "/v1", "/openai"}) {
    url.resize(url.size() - (url.ends_with(end) ? end.size() : 0));
  }
  return url;
}

std::string vertex_location(const ModelService& service) {
  const std::string project =
      setting_from(service, {"GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"}, "-_.:");
  const std::string location =
      setting_from(service, {"GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"}, "-", "global");
  std::string host = location + "-aiplatform";
  if (location == "global") {
    host = "aiplatform";
  } else if (location == "us" || location == "eu") {
    host = fmt::format("aiplatform.{}.rep", location);
  }
  return fmt::format("https://{}.googleapis.com/v1/projects/{}/locations/{}", host, project,
                     location);
}

std::string address_of(const ModelService& service) {
  const std::string_view url = service.base_url;
  if (url.starts_with("{azure}")) {
    return replace_all(url, "{azure}", azure_endpoint(service));
  }
  if (url.starts_with("{vertex}")) {
    return replace_all(url, "{vertex}", vertex_location(service));
  }
  return is_cloud(service)
             ? replace_all(url, "{aws}",
                           setting_from(service, {"AWS_REGION", "AWS_DEFAULT_REGION"}, "-"))
             : std::string(url);
}

}  // namespace

bool is_cloud(const ModelService& service) {
  return service.base_url.find('{') != std::string_view::npos;
}

std::string service_prefixes() {
  std::vector<std::string> prefixes(services().size() - 1);
  std::transform(services().begin(), services().end() - 1, prefixes.begin(), prefix_of);
  prefixes.erase(std::ranges::unique(prefixes).begin(), prefixes.end());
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
  const ModelService* found = row_for(model.dialect, model.name);
  return found != nullptr ? *found : plain;
}

std::string_view trace_name(const ModelSettings& model) {
  const ModelService* maker = maker_of(model.provider);
  return (maker != nullptr && model.dialect == plain_dialect ? *maker : dialect_of(model))
      .trace_name;
}

const ModelService* service_named(std::string_view model_name) {
  return find_service([&](const ModelService& service) {
    return model_name.starts_with(prefix_of(service)) && model_name != prefix_of(service);
  });
}

const ModelService* service_at(const std::string& url) {
  const std::string host = url_host(url);
  const std::string by_address = replace_all(url, "//localhost:", "//127.0.0.1:");
  return find_service([&](const ModelService& service) {
    return service.is_local ? by_address == service.base_url : is_host_of(service, host);
  });
}

const ModelService* maker_of(std::string_view provider) {
  return find_service([&](const ModelService& service) {
    return service.provider == provider && provider != Provider::openai_chat;
  });
}

bool is_in_ollamas_cloud(const ModelSettings& model) {
  return model.name.ends_with("-cloud") || model.name.ends_with(":cloud") ||
         url_host(model.base_url) == "ollama.com";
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

void fit_to_cloud(ModelSettings& model) {
  const ModelService& row = dialect_of(model);
  if (!is_cloud(row)) {
    return;
  }
  // Azure's older URLs name a deployment, and have no Responses under it.
  const bool has_only_chat = model.base_url.find("/deployments/") != std::string::npos;
  model.provider = has_only_chat ? Provider::openai_chat : row.provider;
  if (!model.name.empty() && model.name.find('/') == std::string::npos) {
    model.name.insert(0, row.usual_maker);
  }
}

ModelSettings model_at(const ModelService* service, std::string_view name, const std::string& url) {
  ModelSettings model{.name = std::string(name),
                      .base_url = url,
                      .dialect = std::string(dialect_at(url)),
                      .stream = true,
                      .retries = 4,
                      .timeout = 600'000};
  if (service == nullptr) {
    service = service_at(url);
  } else if (name.starts_with(prefix_of(*service))) {
    model.name.erase(0, prefix_of(*service).size());
  }
  if (service == nullptr) {
    return model;
  }
  const ModelService& row = *row_for(service->name, model.name);
  const bool own_server = url.empty() || service_at(url) == service;
  model.provider = row.provider;
  model.base_url = url.empty() ? address_of(row) : url;
  if (own_server) {
    model.api_key_env = row.api_key_env;
    model.api_key_command.words = row.api_key_command;
  }
  if (own_server || row.provider == Provider::openai_chat || is_cloud(row)) {
    model.dialect = row.dialect;
  }
  fit_to_cloud(model);
  return model;
}

}  // namespace perdure
