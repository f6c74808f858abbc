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

const Protocol& protocol_of(const ModelSettings& model) {
  static const Protocol chat{.path = "/chat/completions",
                             .key_header = "Authorization",
                             .key_prefix = "Bearer ",
                             .image_part = R"({"type":"image_url",)",
                             .request = chat_request(),
                             .reader = chat_reader};
  static const Protocol responses{.path = "/responses",
                                  .key_header = "Authorization",
                                  .key_prefix = "Bearer ",
                                  .image_part = R"({"type":"input_image",)",
                                  .request = responses_request(),
                                  .reader = responses_reader};
  // Anthropic's own clients take a base URL without the version, so proxies publish theirs so.
  static const Protocol anthropic{.path = "/messages",
                                  .version = "/v1",
                                  .key_header = "x-api-key",
                                  .headers = {{"anthropic-version", "2023-06-01"}},
                                  .image_part = R"({"type":"image",)",
                                  .request = anthropic_request(),
                                  .reader = anthropic_reader};
  if (model.provider == Provider::anthropic) {
    return anthropic;
  }
  return model.provider == Provider::openai_responses ? responses : chat;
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
  const bool chat = model.provider == Provider::openai_chat || model.provider == Provider::replay;
  return fmt::format("{}@{:016x}{}", model.name, checksum(model.base_url),
                     chat ? "" : protocol_of(model).path);
}

}  // namespace perdure
