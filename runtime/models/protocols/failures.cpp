#include "runtime/models/protocols/failures.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>

#include "runtime/models/protocols/chat_completions.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/services.hpp"
#include "runtime/models/protocols/text_calls.hpp"
#include "runtime/models/protocols/thoughts.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using Kind = ModelFailure::Kind;

// Servers disagree on statuses and on the shape of errors, so the wording of the body decides
// first.

constexpr std::array policy_signs = {"policy_violation",         "bio_policy", "cyber_policy",
                                     "data_residency_mismatch",   // OpenAI
                                     R"("content_filter")",       // Azure
                                     "content filtering policy",  // Anthropic
                                     "data_inspection_failed"};   // DashScope

// The server could not parse what its own model wrote.
constexpr std::array bad_sample_signs = {"tool_use_failed",           "json_validate_failed",
                                         "output_parse_failed",  // Groq
                                         "failed to parse tool call", "failed to parse input at",
                                         "the model produced output",  // llama.cpp
                                         "error parsing tool call",    // Ollama
                                         "model produced invalid",     // Bedrock
                                         "malformed_function_call"};   // Gemini

// These only save a guess, and may state the window. No overflow depends on being listed here.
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
    "items are not persisted when",
    // Gemini
    "corrupted thought signature", "thought signature is not valid", "invalid thought signature"};

// A chat template that rejects the history often does so with a 500.
constexpr std::array template_signs = {"must be at the beginning", "no user query found",
                                       "roles must alternate"};

// Inside a 200, there is no status to go by.
constexpr std::array bad_request_signs = {"invalid_request_error", "request_too_large"};
constexpr std::array permanent_signs = {"invalid_prompt", "authentication_error",
                                        "permission_error", "not_found_error"};

constexpr std::array image_signs = {"image", "multimodal", "multi-modal"};
constexpr std::array schema_signs = {"response_format", "schema", "grammar", "output_config"};

// A message that has a word of each list speaks of the size of a request.
constexpr std::array request_words = {"token", "context", "prompt", "input"};
constexpr std::array size_words = {"length", "too long", "too large", "overflow",
                                   "window", "size",     "not fit",   "maximum"};
constexpr std::array rate_words = {"rate limit", "rate_limit"};

template <class Signs>
bool shows(const std::string& text, const Signs& signs) {
  return std::ranges::any_of(
      signs, [&](const char* sign) { return text.find(sign) != std::string::npos; });
}

bool is_status_among(int status, std::initializer_list<int> statuses) {
  return std::ranges::count(statuses, status) > 0;
}

// The number after the first of `labels` that the text has; 0 if it has none.
std::size_t number_after(const std::string& text, std::initializer_list<std::string_view> labels) {
  for (const std::string_view label : labels) {
    if (const std::size_t at = text.find(label); at != std::string::npos) {
      return std::min<std::size_t>(std::strtoul(&text[at + label.size()], nullptr, 10), INT32_MAX);
    }
  }
  return 0;
}

std::string_view advice(int status) {
  switch (status) {
    case 401:
    case 403:
      return "Check the key, which [model] api_key_env or api_key_command gives.";
    case 404:
      return "Check [model] name, and base_url, which usually ends in /v1.";
    default:
      return status / 100 == 3 ? "Redirects are not followed; give the final base_url." : "";
  }
}

Json error_in(std::string_view body) {
  Json json = parse_wire_json(body).value_or(Json());
  if (!json.items().empty()) {
    json = Json(json.items().front());  // Gemini wraps its error in a list.
  }
  return json["error"].is_null() ? json : json["error"];
}

std::string message_of(const Json& error, std::string_view body) {
  const Json& words = error.is_object() ? error["message"] : error;
  return words.is_null() ? to_utf8(body) : as_text(words);
}

// OpenRouter's own message says only that a provider has failed, or has flagged the input.
std::string words_of_error(const Json& error, std::string_view body) {
  std::string words = message_of(error, body);
  for (const Json* more : {&error["metadata"]["raw"], &error["metadata"]["reasons"],
                           &error["misalignment"]["detailed_explanation"]}) {
    if (!more->is_null()) {
      const std::string text = as_text(*more);
      words += ": " + message_of(error_in(text), text);
    }
  }
  return words;
}

// For an error whose words name no known cause. `said` is its message, and `all` its whole body.
void suspect_parts(ModelFailure& failure, int status, const std::string& said,
                   const std::string& all) {
  const bool names_size =
      shows(said, request_words) && shows(said, size_words) && !shows(all, rate_words);
  const bool is_refusal = is_status_among(status, {400, 413, 415, 422}) ||
                          (status == 200 && shows(all, bad_request_signs));
  const bool may_be_refusal = is_refusal || is_status_among(status, {200, 404, 500, 501});
  const bool is_unexplained = is_refusal && !names_size;
  failure.about_images = is_unexplained || (may_be_refusal && shows(all, image_signs));
  failure.about_schema =
      (is_unexplained && status != 413) || (may_be_refusal && shows(said, schema_signs));
  failure.about_size = is_refusal || (names_size && (status == 200 || status >= 500));
}

constexpr auto good_endings = std::to_array<std::string_view>(
    {"stop", "end_turn", "stop_sequence", "completed", "complete", "eos", "eos_token"});
constexpr auto call_endings =
    std::to_array<std::string_view>({"tool_calls", "tool_call", "tool_use", "function_call"});
constexpr auto length_endings = std::to_array<std::string_view>(
    {"length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"});
constexpr auto refusal_endings = std::to_array<std::string_view>(
    {"content_filter", "content_filtered", "refusal", "schema_enforcement_failed", "sensitive",
     "safety", "recitation", "blocklist", "prohibited_content", "spii", "guardrail_intervened"});
constexpr auto outage_endings = std::to_array<std::string_view>(
    {"network_error", "insufficient_system_resource", "aborted", "abort", "server_timeout"});

// A gateway gives the status that it got. Other services number their errors in their own way.
int status_meant(int status, const Json& error) {
  const std::int64_t code = error["code"].integer().value_or(0);
  return status == 200 && code >= 400 && code < 600 ? static_cast<int>(code) : status;
}

}  // namespace

ModelFailure classify_failure(int status, std::string_view body) {
  const Json error = error_in(body);
  const std::string words = words_of_error(error, body);
  // An error inside a reply has yet to be redacted, and a cut could leave most of a secret.
  const std::string detail = status == 200 ? words : brief(words, 600);
  status = status_meant(status, error);
  ModelFailure failure{
      .message = std::string(trim(fmt::format(
          "the model's server answered {}: {} {}",
          status == 200 ? "with an error" : std::to_string(status), detail, advice(status))))};

  // The body of a rejected sample quotes the model, whose words must not class the error.
  const std::string said = fold_case(brief(words, 600));
  const std::string all = said + fold_case(head(body, 20'000));
  // No wait makes room for a request that is larger than a whole minute's allowance.
  const std::size_t allowance = number_after(said, {": limit "});
  const bool is_over_allowance =
      (allowance > 0 && number_after(said, {"requested "}) > allowance) ||
      (status == 429 && said.starts_with("request too large"));
  if (shows(all, bad_sample_signs) || error["failed_generation"].is_string()) {
    failure.kind = Kind::bad_sample;
  } else if (shows(all, policy_signs) || error["code"].text().ends_with("_policy")) {
    failure.kind = Kind::policy;
    failure.message += error["code"].is_string() ? fmt::format(" ({})", error["code"].text()) : "";
  } else if (is_over_allowance) {
    failure.kind = Kind::overflow;
    failure.window = allowance;
  } else if (status != 429 && shows(all, overflow_signs)) {  // A quota may be named after tokens.
    failure.kind = Kind::overflow;
    failure.window = number_after(all, {R"("n_ctx":)", "maximum context length is", "should be [1,",
                                        "for model with", "tokens allowed (", "tokens > "});
  } else if (status == 402 || shows(all, exhaustion_signs)) {
    failure.kind = Kind::exhausted;
  } else if (shows(all, reasoning_signs)) {
    failure.kind = Kind::reasoning;
  } else if (!shows(all, template_signs) && !shows(all, permanent_signs)) {
    if (!shows(all, bad_request_signs) &&
        (is_status_among(status, {200, 408, 409, 429}) || status >= 500)) {
      failure.kind = Kind::transient;
    }
    suspect_parts(failure, status, said, all);
    // OpenAI's errors name the field at fault.
    const std::string& field = error["param"].text();
    failure.about_size = failure.about_size && (field.empty() || field.starts_with("messages") ||
                                                field.starts_with("input") ||
                                                field.starts_with("max_") || field == "prompt");
  }
  return failure;
}

void weigh_failure(ModelFailure& failure, int status, const ModelSettings& model,
                   std::string_view request) {
  const auto holds = [&](std::string_view part) {
    return request.find(part) != std::string_view::npos;
  };
  failure.about_images = failure.about_images && holds(protocol_of(model).image_part);
  failure.about_schema = failure.about_schema && holds(R"({"type":"json_schema",)");
  if (failure.about_images || failure.about_schema) {
    failure.kind = Kind::permanent;  // llama.cpp refuses either with a 500.
  }
  // The same code also says that the free allowance is used up.
  if (failure.kind == Kind::exhausted && status == 429 &&
      dialect_of(model).rules.throttles_as_quota &&
      fold_case(failure.message).find("free ") == std::string::npos) {
    failure.kind = Kind::transient;
  }
}

ModelOutcome with_ending(ModelOutcome outcome, const std::string& reason,
                         const std::string& detail) {
  auto* reply = std::get_if<ModelReplied>(&outcome);
  if (reply == nullptr) {
    return outcome;
  }
  // Gemini adds its own reason after a colon.
  const std::string word = fold_case(reason.substr(0, reason.find(':')));
  if (is_among(word, refusal_endings)) {
    reply->finish = Finish::refused;
    reply->refusal = detail.empty() || detail == reason ? reason : reason + ": " + detail;
    return outcome;
  }
  if (word == "model_context_window_exceeded" && reply->text.empty() && reply->calls.empty()) {
    return with_usage({Kind::overflow, "the model's window has no room for a reply"}, reply->usage);
  }
  if (is_among(word, length_endings)) {
    reply->finish = Finish::cut_off;
    return outcome;
  }
  // A server may announce a call and then lose it, or leave it in the text.
  const std::string_view text = without_thoughts(reply->text);
  const bool may_have_call = !reply->calls.empty() || CallFinder().find(text) < text.size();
  if (is_among(word, good_endings) || (is_among(word, call_endings) && may_have_call)) {
    return outcome;
  }
  return with_usage({is_among(word, outage_endings) ? Kind::transient : Kind::bad_sample,
                     "the model's reply is not complete; it ended with " +
                         (reason.empty() ? "no finish reason" : reason)},
                    reply->usage);
}

ModelFailure with_usage(ModelFailure failure, const Usage& usage) {
  failure.usage = usage;
  return failure;
}

}  // namespace perdure
