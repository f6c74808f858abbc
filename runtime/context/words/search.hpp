#pragma once

// Keyword search, for a session's history and for notes alike. A text is found by its terms: the
// stems of its words, in any script, and its identifiers whole. The functions are pure, so any
// thread may call them.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/note_store.hpp"

namespace perdure {

[[nodiscard]] Terms terms_of(std::string_view text);

// Those of a query's start, each once.
[[nodiscard]] std::vector<std::string> query_terms(std::string_view query);

// A query's terms, and what the indexes that are searched together have for them.
struct Lookup {
  std::vector<std::string> terms;
  std::vector<Postings> indexes;
};

struct KeywordMatch {
  std::uint64_t number = 0;
  float score = 0;  // By BM25.
  std::uint32_t length = 0;
  std::uint64_t terms = 0;  // A bit for each of the query's that the text has.
};

// The texts of one of the indexes that have any of the terms, by number.
[[nodiscard]] std::vector<KeywordMatch> matches_in(const Lookup& lookup, std::size_t index);

// The next two are from 0 to 1. This is how much of the query a text has, by its terms' rarity.
[[nodiscard]] double share_of(const Lookup& lookup, const KeywordMatch& match);

// Whether the two are about the same thing: the text has much of the query, or what they share is
// much for their lengths. Unlike BM25, it means the same in an index of any size.
[[nodiscard]] double overlap_of(const Lookup& lookup, const KeywordMatch& match);

// Where to start an excerpt of `bytes` so that it shows the rarest terms.
[[nodiscard]] std::size_t excerpt_start(const Lookup& lookup, std::string_view text,
                                        std::size_t bytes);

}  // namespace perdure
