#pragma once

// Cuts a document into the passages that become notes. It is pure, and takes any text.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace perdure {

// About what a small embedding model reads.
inline constexpr std::size_t chunk_text_bytes = 1000;

enum class Markup { prose, markdown, code, table };

struct Chunk {
  // In Markdown, it comes after the headings that it is under. Rows come after their header.
  std::string text;
  std::size_t first_line = 0;
  std::size_t last_line = 0;
  std::string headings;
};

[[nodiscard]] Markup markup_of(std::string_view file_name);

// Cuts at every heading, and otherwise at the strongest boundary in reach: a top-level definition,
// a paragraph or a row, a line, a sentence, a word.
[[nodiscard]] std::vector<Chunk> chunks_of(std::string_view text, Markup markup);

}  // namespace perdure
