#pragma once

// The services that a model's name can start with, as in "anthropic/NAME". All that Perdure knows
// of one is its row in services.cpp. A cloud has a row for each group of models that it serves in a
// way of their own. The table never changes, so any thread may read it.

#include <string>
#include <string_view>
#include <vector>

#include "state/definition/model_settings.hpp"

namespace perdure {

// When an answer's schema may go in response_format.
enum class SchemaUse { never, without_tools, always };

// Where a server that speaks Chat Completions departs from the usual.
struct ChatRules {
  std::string_view max_tokens_field = "max_tokens";
  std::string_view seed_field = "seed";
  bool takes_stream_options = true;
  bool takes_user_after_tool = true;
  bool needs_reasoning_content = false;  // On every earlier reply, even if it is empty.
  bool needs_signed_calls = false;       // So another model's calls get a placeholder.
  bool thinks_only_in_stream = false;
  bool throttles_as_quota = false;  // Its 429 "insufficient_quota" passes like a rate limit.
  SchemaUse takes_schema = SchemaUse::without_tools;
  bool needs_properties = false;    // It refuses an object schema that has none.
  bool needs_cache_key = false;     // It caches only with a prompt_cache_key.
  bool marks_claude_cache = false;  // It caches Claude only at cache_control markers.
};

// Where to ask for a model's window: in every known way, starting at its list of models, in LM
// Studio's way, or nowhere.
enum class WindowProbe { any, model_list, lm_studio, none };

// How a key is sent: as the protocol has it, as a bearer token, or in Azure's way, which has a
// header for keys and takes only tokens as bearer tokens.
enum class KeyForm { by_protocol, bearer, azure };

struct ModelService {
  std::string_view name;     // Its prefix, without the slash.
  const char* models = "*";  // A shell pattern for the names that this row is for.
  // A cloud's has a placeholder in braces, which its usual environment variables fill.
  std::string_view base_url;
  std::vector<std::string_view> other_hosts;  // Shell patterns, in which * matches no dot.
  std::string_view api_key_env;
  std::vector<std::string> api_key_command;
  KeyForm key_form = KeyForm::by_protocol;
  std::string_view provider = Provider::openai_chat;
  std::string_view dialect = name;  // Stored with each session, so it must never change.
  ChatRules rules;
  WindowProbe window = WindowProbe::model_list;
  std::string_view trace_name = "openai";  // OpenTelemetry's gen_ai.provider.name.
  // How the names start under which other servers offer this maker's open models, prefix and all.
  std::string_view open_models;
  bool offers_all_makers = false;    // Under names with their prefixes.
  bool is_local = false;             // So it shares its host with other servers.
  std::string_view usual_maker;      // What goes before a name that has no slash.
  bool names_model_in_path = false;  // And not in the request's body, as for Claude on Vertex.
};

// For messages: "anthropic/, openai/ or ollama/".
[[nodiscard]] std::string service_prefixes();
[[nodiscard]] std::vector<std::string> dialect_names();

// The row of the model's dialect. The plain dialect, and one that is not known, have the defaults.
[[nodiscard]] const ModelService& dialect_of(const ModelSettings& model);
[[nodiscard]] std::string_view trace_name(const ModelSettings& model);

// Whether its address depends on the account, and its protocol on the model.
[[nodiscard]] bool is_cloud(const ModelService& service);

// Each gives a service's first row, or nullptr if there is none. Chat Completions has no maker, as
// it is everybody's.
[[nodiscard]] const ModelService* service_named(std::string_view model_name);
[[nodiscard]] const ModelService* service_at(const std::string& url);
[[nodiscard]] const ModelService* maker_of(std::string_view provider);

[[nodiscard]] bool is_open_model(std::string_view model_name);
[[nodiscard]] bool is_in_ollamas_cloud(const ModelSettings& model);

// The service that a name stands for beside a URL from the command line, which may be empty.
// "qwen/x" is then the whole name of a model on that server, and so is any name on OpenRouter.
[[nodiscard]] const ModelService* service_meant(std::string_view model_name,
                                                const std::string& url);

[[nodiscard]] std::string_view dialect_at(const std::string& url);

// Gives a model whose dialect is a cloud's the protocol and the name under which it is served.
void fit_to_cloud(ModelSettings& model);

// A model with the name's prefix taken off if there is a `service`, and that service's protocol.
// Without one, the service is that of the URL, if any. Its key goes only to its own server. Throws
// bad input if a cloud's address is needed and the environment does not give it.
[[nodiscard]] ModelSettings model_at(const ModelService* service, std::string_view name,
                                     const std::string& url);

}  // namespace perdure
