#include "runtime/models/protocol.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/models/anthropic.hpp"
#include "runtime/models/chat_completions.hpp"
#include "runtime/models/responses.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::unique_ptr<ReplyReader> chat_reader() { return std::make_unique<ChatReply>(); }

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
  const std::string_view version = protocol_of(model).version;
  return url.append(url.ends_with(version) ? "" : version).append(path) +
         model.base_url.substr(query);
}

std::vector<Header> request_headers(const ModelSettings& model, const Secrets& secrets) {
  const Protocol& protocol = protocol_of(model);
  std::vector<Header> headers = protocol.headers;
  if (!model.api_key_env.empty()) {
    const std::string key = secret_value(secrets, model.api_key_env);
    if (key.empty()) {
      throw bad_input(
          fmt::format("the environment variable {} is not set; export the model's key in it",
                      model.api_key_env));
    }
    headers.push_back(
        {std::string(protocol.key_header), fmt::format("{}{}", protocol.key_prefix, trim(key))});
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

}  // namespace perdure
