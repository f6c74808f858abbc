#pragma once

// A whole search of an agent's memory. It runs on the event loop's thread, and reports failures in
// its result. Dropping the Handle cancels it, and `done` is then not called.

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "runtime/memory/ranking.hpp"
#include "runtime/memory/services.hpp"

namespace perdure {

struct SearchResult {
  std::vector<Found> found;
  std::vector<std::string> warnings;  // What it had to do without.
  Usage usage;
  std::exception_ptr failure;  // The store's.
};

// All that an agent reads, given the values of its scopes.
[[nodiscard]] std::vector<Shelf> shelves_of(const MemorySettings& settings,
                                            const Variables& values);

// Brings the documents of `knowledge` and the vectors up to date, ranks, and reranks: each in short
// steps of the loop. A model that fails is done without.
[[nodiscard]] Handle search_notes(const Memory& memory, NoteQuery query,
                                  std::vector<std::string> knowledge,
                                  std::function<void(SearchResult)> done);

}  // namespace perdure
