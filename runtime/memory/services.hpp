#pragma once

// The models that help a search: one that embeds, and one that reranks. Requests run on the event
// loop's thread, and a failure is a value given to `done`. Dropping the Handle cancels one.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/note_store.hpp"
#include "runtime/memory/ranking.hpp"
#include "state/definition/agent.hpp"
#include "support/net/http.hpp"
#include "support/os/pool.hpp"
#include "support/secrets.hpp"

namespace perdure {

// An agent's long-term memory on this machine. What it points to outlives all that is begun with
// it.
struct Memory {
  NoteStore* store = nullptr;
  EventLoop* loop = nullptr;
  HttpClient* http = nullptr;
  Secrets secrets;
  MemorySettings settings;
  std::optional<ModelSettings> embedder;
  std::optional<ModelSettings> reranker;  // A chat model, if the settings ask for a judge.
  Pool* pool = nullptr;                   // For all work with the store.
  // Is told the cost of each answer from /embeddings or /rerank.
  std::function<void(Money)> on_billed = [](Money) {};
};

// What a model's vectors are stored under. Its server may move without changing them.
[[nodiscard]] std::string vector_tag(const ModelSettings& model);

// With either a failure, or one value for each text.
template <class Value>
struct Served {
  std::vector<Value> values;
  Refusal failure;
  Usage usage;
};

// At /embeddings. What the server finds too large is sent in smaller batches, and then cut short.
[[nodiscard]] Handle embed(const Memory& memory, std::vector<std::string> texts,
                           std::function<void(Served<Vector>)> done);

// How well each text answers the query, from 0 to 1: by /rerank, or by the judge.
[[nodiscard]] Handle rerank(const Memory& memory, const std::string& query,
                            std::vector<std::string> texts,
                            std::function<void(Served<float>)> done);

}  // namespace perdure
