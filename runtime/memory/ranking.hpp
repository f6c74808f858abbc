#pragma once

// Ranks notes by their words and their vectors. It reads the store on the calling thread, and does
// no other I/O. The store's failures pass as Errors.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/note_store.hpp"
#include "state/definition/memory.hpp"

namespace perdure {

using Vector = std::vector<float>;

inline constexpr std::size_t max_dimensions = 8192;

// A vector is stored as a scale (a little-endian float) and one signed byte for each dimension.
[[nodiscard]] std::string quantize(const Vector& vector);

// A query's vector, with more bits than the stored ones have.
class QueryVector {
 public:
  explicit QueryVector(const Vector& vector);

  [[nodiscard]] bool fits(std::string_view stored) const {
    return stored.size() == sizeof(float) + values_.size();
  }
  [[nodiscard]] float cosine(std::string_view stored) const;

 private:
  std::vector<std::int16_t> values_;
  float scale_ = 0;
};

struct SearchTarget {
  std::string scope;
  std::vector<std::string> tags;  // Only the notes that have them all.
};

struct NoteQuery {
  std::string text;
  std::vector<SearchTarget> targets;
  std::size_t count = 0;
  bool floor = false;                       // Leaves out what does not bear on the text.
  bool distinct = false;                    // Leaves out a note that repeats a better one.
  std::function<bool(const Note&)> admits;  // If set.
};

struct Meaning {
  std::string model;
  Vector vector;
};

struct Found {
  std::string scope;
  Note note;
  float score = 0;
};

// A word of the headings above a note is indexed a second time, as this term, which no text has.
[[nodiscard]] std::string heading_term(std::string_view term);

// The best first. Throws bad input if the stored vectors have another size than the query's.
[[nodiscard]] std::vector<Found> rank_notes(NoteStore& store, const NoteQuery& query,
                                            const MemorySettings& settings,
                                            const std::optional<Meaning>& meaning);

// `scores` are a reranker's, from 0 to 1, for `found` in its order. With a floor they decide
// alone.
[[nodiscard]] std::vector<Found> rerank_notes(std::vector<Found> found,
                                              const std::vector<float>& scores,
                                              const NoteQuery& query,
                                              const MemorySettings& settings);

}  // namespace perdure
