#pragma once

// A model as a session stores it.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "state/definition/prices.hpp"
#include "support/header.hpp"
#include "support/time.hpp"

namespace perdure {

// A provider is a row of the table in runtime/models/protocols/protocol.cpp, or `replay`. These are
// the names that code outside that table needs.
struct Provider {
  static constexpr const char* openai_chat = "openai_chat";
  static constexpr const char* anthropic = "anthropic";
  static constexpr const char* replay = "replay";
};

// Any other dialect is a row of the table in runtime/models/protocols/services.cpp.
inline constexpr const char* plain_dialect = "plain";

// What the table of models said when the agent file was read. A session keeps it, so that its
// requests and costs stay as they were when the table changes.
struct ListedModel {
  std::string name;            // Of its row. Empty if it has none.
  std::size_t window = 0;      // 0 if not known.
  std::size_t max_output = 0;  // Likewise.
  std::optional<Prices> prices;
  bool operator==(const ListedModel&) const = default;
};

// A program that prints a key. It belongs to the machine, so its script does not travel.
struct KeyCommand {
  std::vector<std::string> words;  // Empty for none.
  std::string directory;           // That of the agent file.
  std::string script;              // The absolute path of the file that it runs, if it names one.
  bool operator==(const KeyCommand&) const = default;
};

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
  bool images = true;            // Whether it takes them.
  std::optional<Prices> prices;  // The agent file's, which come before those in `listed`.
  ListedModel listed;
  KeyCommand api_key_command;
  Milliseconds cache_lifetime = 300'000;  // For how long the server keeps an unused prefix.
  bool operator==(const ModelSettings&) const = default;
};

[[nodiscard]] inline const std::optional<Prices>& prices_of(const ModelSettings& model) {
  return model.prices ? model.prices : model.listed.prices;
}

// Of one request. It is 0 if the prices are not known.
[[nodiscard]] inline Money cost_of(const Usage& usage, const ModelSettings& model) {
  return cost_of(usage, prices_of(model).value_or(Prices()));
}

// `wanted`, or as many tokens as the model is known to write at most, if those are fewer.
[[nodiscard]] inline std::size_t output_limit(const ModelSettings& model, std::size_t wanted) {
  const std::size_t most = model.listed.max_output;
  return most > 0 && most < wanted ? most : wanted;
}

}  // namespace perdure
