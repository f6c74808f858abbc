// Servers disagree on statuses and on the shape of errors, so the wording of the body decides
// first.

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/core.h>

#include "runtime/models/chat_completions.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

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
