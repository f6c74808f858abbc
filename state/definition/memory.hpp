#pragma once

// What an agent remembers from one session to the next, and the scopes that keep users apart.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/variables.hpp"

namespace perdure {

// Shares and scores are in hundredths.
struct MemorySettings {
  std::vector<std::string> reads;      // Templates of scopes.
  std::string writes;                  // Empty for none.
  Variables defaults;                  // What the agent file itself gives the templates.
  std::vector<std::string> knowledge;  // Absolute paths of files and folders.
  std::vector<std::string> tags;       // A note in `reads` counts only if it has them all.
  bool turns = false;                  // Messages and their answers become notes.
  std::size_t top = 0;
  std::size_t tokens = 0;
  int vector_weight = 0;
  int min_overlap = 0;  // Without a reranker, a note has to reach one of these two.
  int min_similarity = 0;
  bool judge = false;  // A chat model reranks.
  std::size_t keep = 0;
  int min_score = 0;
  bool writes_per_user = false;  // `writes` names no user, and users must not meet there.
  bool operator==(const MemorySettings&) const = default;
};

[[nodiscard]] inline bool has_notes_to_read(const MemorySettings& memory) {
  return !memory.reads.empty() || !memory.knowledge.empty();
}

inline constexpr std::size_t max_scope_bytes = 200;
inline constexpr std::size_t max_note_bytes = 16'384;
inline constexpr std::size_t max_tags = 16;

[[nodiscard]] Refusal check_scope(std::string_view scope);

// A placeholder has to be a whole part between colons, and not the first. With its value escaped,
// no two values then give one scope, and none gives a scope of another template.
[[nodiscard]] Refusal check_scope_template(std::string_view text);
[[nodiscard]] std::string expand_scope(std::string_view text, const Variables& values);

// `reads`, and `writes` if there is one.
[[nodiscard]] std::vector<std::string> scope_templates(const MemorySettings& memory);

// With `writes_per_user` and a `user` among the values, this is a scope below that user's own, so
// that other users' sessions are never shown its notes and erasing the user removes them all.
[[nodiscard]] std::string scope_to_write(const MemorySettings& memory, const Variables& values);

// Whoever reads `writes` also reads the scope that takes its place.
[[nodiscard]] std::vector<std::string> scopes_to_read(const MemorySettings& memory,
                                                      const Variables& values);

[[nodiscard]] Refusal check_note(std::string_view text, const std::vector<std::string>& tags);

}  // namespace perdure
