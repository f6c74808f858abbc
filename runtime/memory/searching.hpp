#pragma once

// A whole search of an agent's memory, and the embedding of notes that it needs. Both run on the
// event loop's thread, and report failures to `done`. Dropping the Handle cancels the work: `done`
// is then not called, and the vectors that were stored stay.

#include <cstddef>
#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "runtime/memory/ranking.hpp"
#include "runtime/memory/services.hpp"

namespace perdure {

// Embeds those, oldest first, and stops after about `most`. The store keeps each batch, and knows
// where to go on. `done` gets why it could not.
[[nodiscard]] Handle vectorize(const Memory& memory, std::string scope, std::size_t most,
                               std::function<void(Refusal)> done,
                               std::function<void(std::size_t embedded)> progress = {});

struct SearchResult {
  std::vector<Found> found;
  std::vector<std::string> warnings;  // What it had to do without.
  Usage usage;
  std::exception_ptr failure;  // The store's.
};

// All that an agent reads, given the values of its scopes.
[[nodiscard]] std::vector<SearchTarget> search_targets(const MemorySettings& settings,
                                                       const Variables& values);

// Brings the documents of `knowledge` and the vectors up to date, ranks, and reranks: each in short
// steps of the loop. A model that fails is done without.
[[nodiscard]] Handle search_notes(const Memory& memory, NoteQuery query,
                                  std::vector<std::string> knowledge,
                                  std::function<void(SearchResult)> done);

}  // namespace perdure
