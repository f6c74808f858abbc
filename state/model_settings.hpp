#pragma once

// A model as a session stores it.

#include <cstddef>
#include <string>
#include <vector>

#include "state/usage.hpp"
#include "support/header.hpp"
#include "support/time.hpp"

namespace perdure {

// A provider is a row of the table in runtime/models/protocol.cpp, or `replay`. These are the names
// that code outside that table needs.
struct Provider {
  static constexpr const char* openai_chat = "openai_chat";
  static constexpr const char* anthropic = "anthropic";
  static constexpr const char* replay = "replay";
};

// Any other dialect is a row of the table in runtime/models/services.cpp.
inline constexpr const char* plain_dialect = "plain";

struct ModelSettings {
  std::string provider = Provider::openai_chat;
  std::string name;
  std::string base_url;
  std::string api_key_env;
  std::string dialect = plain_dialect;
  bool stream = false;
  std::size_t context_window = 0;     // In tokens; 0 if not given.
  std::size_t max_output_tokens = 0;  // 0 leaves it to the server.
  std::string extra;                  // A JSON object of further request fields, or empty.
  int retries = 0;
  Milliseconds timeout = 0;
  std::string file;             // For replay: the agent's file that holds the replies.
  std::string tokenizer;        // The absolute path of a .tiktoken file, or empty.
  std::string tokenize_url;     // An endpoint that counts tokens, or empty.
  std::vector<Header> headers;  // In a value, ${NAME} stands for a variable under `env`.
  std::vector<std::string> env;
  bool images = true;  // Whether it takes them.
  Prices prices;
  bool operator==(const ModelSettings&) const = default;
};

}  // namespace perdure
