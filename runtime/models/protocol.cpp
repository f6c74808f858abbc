#include "runtime/models/protocol.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/core.h>

#include "runtime/models/chat_completions.hpp"
#include "runtime/models/services.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::unique_ptr<ReplyReader> chat_reader() { return std::make_unique<ChatReply>(); }

// Servers disagree on statuses and on the shape of errors, so the wording of the body decides
// first.

constexpr std::array overflow_signs = {
    "context_length_exceeded",    // OpenAI
    "exceed_context_size_error",  // llama.cpp
    "longer than the context length",
    "maximum context length",      // vLLM, DeepSeek, Mistral, OpenRouter
    "range of input length",       // DashScope
    "input token count",           // Gemini
    "exceeds the context window",  // Responses
    "prompt is too long",          // Anthropic
    "exceed context limit",
};

// Most of these come as 429, but waiting does not bring money back.
constexpr std::array exhaustion_signs = {"insufficient_quota",
                                         "credit_balance_exhausted",
                                         "spend_limit_exceeded",
                                         "usage_limit_exceeded",
                                         "billing_error",
                                         "enforced_spend_limit_reached",
                                         "credit balance is too low",
                                         "api usage limits",
                                         "arrearage"};

constexpr std::array reasoning_signs = {
    // Anthropic
    "bound to a different conversation", "invalid `signature`", "invalid signature in thinking",
    "invalid `data` in `redacted_thinking`", "latest assistant message cannot be modified",
    // Responses
    "invalid_encrypted_content", "required 'reasoning' item", "required following item",
    "items are not persisted when"};

// A chat template that rejects the history often does so with a 500.
constexpr std::array template_signs = {"must be at the beginning", "no user query found",
                                       "roles must alternate"};

// Inside a 200, there is no status to go by.
constexpr std::array permanent_signs = {
    "invalid_request_error", "data_inspection_failed", "invalid_prompt",   "authentication_error",
    "permission_error",      "not_found_error",        "request_too_large"};

constexpr std::array image_signs = {"image", "multimodal", "multi-modal"};

bool is_among(int status, std::initializer_list<int> statuses) {
  return std::ranges::count(statuses, status) > 0;
}

std::size_t stated_window(const std::string& body) {
  for (const std::string_view before : {R"("n_ctx":)", "maximum context length is", "should be [1,",
                                        "for model with", "tokens allowed (", "tokens > "}) {
    if (const std::size_t at = body.find(before); at != std::string::npos) {
      return std::min<std::size_t>(std::strtoul(&body[at + before.size()], nullptr, 10), INT32_MAX);
    }
  }
  return 0;
}

std::string_view advice(int status) {
  switch (status) {
    case 401:
    case 403:
      return "Check the key, whose variable [model] api_key_env names.";
    case 404:
      return "Check [model] name, and base_url, which usually ends in /v1.";
    default:
      return status / 100 == 3 ? "Redirects are not followed; give the final base_url." : "";
  }
}

}  // namespace

const std::vector<Protocol>& protocols() {
  static const std::vector<Protocol> rows = {
      {.name = Provider::openai_chat,
       .path = "/chat/completions",
       .key_header = "Authorization",
       .key_prefix = "Bearer ",
       .image_part = R"({"type":"image_url",)",
       .own_fields = {"model", "messages", "tools", "stream", "n"},
       .request = chat_request(),
       .reader = chat_reader},
      {.name = "openai_responses",
       .path = "/responses",
       .key_header = "Authorization",
       .key_prefix = "Bearer ",
       .image_part = R"({"type":"input_image",)",
       .own_fields = {"model", "input", "tools", "stream", "instructions", "max_output_tokens",
                      "store", "previous_response_id", "conversation", "background"},
       .takes_stop = false,
       .request = responses_request(),
       .reader = responses_reader},
      {.name = Provider::anthropic,
       .path = "/messages",
       .version = "/v1",  // Anthropic's clients add it, so proxies publish their URLs without it.
       .key_header = "x-api-key",
       .headers = {{"anthropic-version", "2023-06-01"}},
       .image_part = R"({"type":"image",)",
       .own_fields = {"model", "messages", "tools", "stream", "system", "max_tokens"},
       .window_field = "max_input_tokens",
       .binds_reasoning = true,
       .request = anthropic_request(),
       .reader = anthropic_reader},
  };
  return rows;
}

const Protocol& protocol_of(const ModelSettings& model) {
  const auto found = model.provider == Provider::replay
                         ? protocols().begin()
                         : std::ranges::find(protocols(), model.provider, &Protocol::name);
  if (found == protocols().end()) {
    throw bad_input(fmt::format("this release has no provider '{}'", brief(model.provider, 80)));
  }
  return *found;
}

std::string api_url(const ModelSettings& model, std::string_view path) {
  const std::size_t query = std::min(model.base_url.find('?'), model.base_url.size());
  std::string url = model.base_url.substr(0, query);
  url.erase(url.find_last_not_of('/') + 1);
  const std::string_view version =
      dialect_of(model).names_model_in_path ? "" : protocol_of(model).version;
  return url.append(url.ends_with(version) ? "" : version).append(path) +
         model.base_url.substr(query);
}

std::string request_url(const ModelSettings& model) {
  if (!dialect_of(model).names_model_in_path) {
    return api_url(model, protocol_of(model).path);
  }
  return api_url(model, fmt::format("/publishers/anthropic/models/{}:{}",
                                    replace_all(percent_encoded(model.name), "%40", "@"),
                                    model.stream ? "streamRawPredict" : "rawPredict"));
}

Header key_header(const ModelSettings& model, std::string_view key) {
  const Protocol& protocol = protocol_of(model);
  const KeyForm form = dialect_of(model).key_form;
  // Entra's tokens are JSON Web Tokens, all of which start alike.
  const bool is_token = !model.api_key_command.words.empty() || key.starts_with("eyJ");
  if (form == KeyForm::bearer || (form == KeyForm::azure && is_token)) {
    return {"Authorization", fmt::format("Bearer {}", key)};
  }
  if (form == KeyForm::azure && model.provider != Provider::anthropic) {
    return {"api-key", std::string(key)};
  }
  return {std::string(protocol.key_header), fmt::format("{}{}", protocol.key_prefix, key)};
}

std::vector<Header> request_headers(const ModelSettings& model, const Secrets& secrets) {
  std::vector<Header> headers = protocol_of(model).headers;
  if (!model.api_key_env.empty()) {
    const std::string key = secret_value(secrets, model.api_key_env);
    if (key.empty()) {
      throw bad_input(
          fmt::format("the environment variable {} is not set; export the model's key in it",
                      model.api_key_env));
    }
    headers.push_back(key_header(model, trim(key)));
  }
  for (const Header& own : model.headers) {
    std::erase_if(
        headers, [&](const Header& usual) { return fold_case(usual.name) == fold_case(own.name); });
    headers.push_back(
        {own.name, fill_secrets(secrets, model.env, own.value, "the header " + own.name)});
  }
  return headers;
}

// One server may speak several protocols, and the opaque fields of one mean nothing in another.
std::string origin_of(const ModelSettings& model) {
  const Protocol& protocol = protocol_of(model);
  return fmt::format("{}@{:016x}{}", model.name, checksum(model.base_url),
                     protocol.name == Provider::openai_chat ? "" : protocol.path);
}

ModelFailure classify_failure(int status, std::string_view body) {
  Json json = parse_wire_json(body).value_or(Json());
  if (!json.items().empty()) {
    json = Json(json.items().front());  // Gemini wraps its error in a list.
  }
  const Json& error = json["error"].is_null() ? json : json["error"];
  const Json& words = error.is_object() ? error["message"] : error;
  const std::string said = words.is_null() ? to_utf8(body) : as_text(words);
  // An error inside a reply has yet to be redacted, and a cut could leave most of a secret.
  const std::string detail = status == 200 ? said : brief(said, 600);
  if (status == 200) {
    status = static_cast<int>(error["code"].integer().value_or(200) % 1000);
  }

  const std::string folded = fold_case(brief(said, 600) + std::string(head(body, 20'000)));
  const auto shows = [&](const auto& signs) {
    return std::ranges::any_of(
        signs, [&](const char* sign) { return folded.find(sign) != std::string::npos; });
  };
  ModelFailure failure{
      .message = std::string(trim(fmt::format(
          "the model's server answered {}: {} {}",
          status == 200 ? "with an error" : std::to_string(status), detail, advice(status))))};
  if (shows(overflow_signs)) {
    failure.kind = ModelFailure::Kind::overflow;
    failure.window = stated_window(folded);
  } else if (status == 402 || shows(exhaustion_signs)) {
    failure.kind = ModelFailure::Kind::exhausted;
  } else if (shows(reasoning_signs)) {
    failure.kind = ModelFailure::Kind::reasoning;
  } else if (!shows(template_signs)) {
    if (!shows(permanent_signs) && (is_among(status, {200, 408, 409, 429}) || status >= 500)) {
      failure.kind = ModelFailure::Kind::transient;
    }
    failure.about_images = is_among(status, {400, 413, 415, 422}) ||
                           (is_among(status, {200, 404, 500, 501}) && shows(image_signs));
  }
  return failure;
}

}  // namespace perdure
