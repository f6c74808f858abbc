#include "runtime/memory/chunking.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>
#include <span>

#include "runtime/memory/delimited.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_heading = 100;
constexpr std::size_t longest_table_header = 3000;

// How good a place the start of a piece is for a cut.
enum class Boundary { within_line, line, sentence, inner_block, block };

struct Piece {
  std::string_view text;  // With its line end, if it has one.
  std::size_t line = 0;
  Boundary boundary = Boundary::line;
  std::string_view header;  // Of the table that it is a row of.
};

// Such as |---|:-:|, which makes the line above it the header of a Markdown table.
bool is_table_rule(std::string_view bare) {
  return bare.find('|') != std::string_view::npos && bare.find('-') != std::string_view::npos &&
         bare.find_first_not_of("|-:> \t") == std::string_view::npos;
}

// With its line end.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

std::size_t piece_length(std::string_view line) {
  if (line.size() <= chunk_text_bytes) {
    return line.size();
  }
  const std::string_view reach = head(line, chunk_text_bytes);
  const auto after_last = [&](std::initializer_list<std::string_view> marks) {
    std::size_t end = 0;
    for (const std::string_view mark : marks) {
      const std::size_t at = reach.rfind(mark);
      end = std::max(end, at == std::string_view::npos ? 0 : at + mark.size());
    }
    return end > chunk_text_bytes / 4 ? end : 0;
  };
  if (const std::size_t sentence = after_last({". ", "! ", "? ", "。", "！", "？"})) {
    return sentence;
  }
  const std::size_t word = after_last({" ", ",", "，"});
  return word > 0 ? word : reach.size();
}

class Chunker {
 public:
  explicit Chunker(Markup markup) : markup_(markup) {}

  void add_line(std::string_view line) {
    ++line_;
    const std::string_view bare = trim(line);
    if (markup_ == Markup::markdown && fence_.empty() && take_heading(line)) {
      return;
    }
    Boundary boundary = boundary_before(line);
    if (markup_ == Markup::markdown) {
      follow_fence(bare);
      boundary = follow_table(bare) ? Boundary::within_line : boundary;
    }
    add_pieces(line, boundary);
    previous_ = bare;
  }

  void add_row(std::string_view row, bool is_header) {
    const std::string_view bare = row.substr(0, row.find_last_not_of('\n') + 1);
    for (Boundary boundary = Boundary::block; !row.empty(); boundary = Boundary::within_line) {
      ++line_;
      add_pieces(take_line(row), boundary);
    }
    if (is_header) {
      header_ = bare;
    }
  }

  std::vector<Chunk> finish() {
    end_section(0);
    return std::move(chunks_);
  }

 private:
  void add_pieces(std::string_view line, Boundary boundary) {
    for (; !line.empty(); boundary = Boundary::within_line) {
      pieces_.push_back({line.substr(0, piece_length(line)), line_, boundary, header_});
      line.remove_prefix(pieces_.back().text.size());
    }
  }

  // Returns whether the line belongs with the header above it.
  bool follow_table(std::string_view bare) {
    const bool was_header = !header_.empty() && header_.end() == previous_.end();
    if (bare.find('|') == std::string_view::npos || !fence_.empty()) {
      header_ = {};
    } else if (header_.empty() && !previous_.empty() && is_table_rule(bare)) {
      header_ = {previous_.begin(), bare.end()};
      return true;
    }
    return was_header && !header_.empty();
  }

  [[nodiscard]] Boundary boundary_before(std::string_view text) const {
    if (previous_.empty() && !trim(text).empty()) {
      const bool is_inner = !fence_.empty() || text[0] == ' ' || text[0] == '\t' || text[0] == '}';
      return is_inner ? Boundary::inner_block : Boundary::block;
    }
    const bool ended = previous_.ends_with('.') || previous_.ends_with("。");
    return ended && markup_ != Markup::code ? Boundary::sentence : Boundary::line;
  }

  void follow_fence(std::string_view bare) {
    if (!fence_.empty()) {
      fence_ = bare.starts_with(fence_) ? "" : fence_;
    } else if (bare.starts_with("```") || bare.starts_with("~~~")) {
      const std::string_view fence = bare.substr(0, bare.find_first_not_of(bare[0]));
      fence_ = bare.find(fence, fence.size()) == std::string_view::npos ? fence : "";
    }
  }

  bool take_heading(std::string_view text) {
    const std::size_t level = text.find_first_not_of('#');
    if (level == 0 || level > headings_.size() || (text[level] != ' ' && text[level] != '\t') ||
        text.size() > chunk_text_bytes) {
      return false;
    }
    end_section(level);
    std::fill(headings_.begin() + static_cast<std::ptrdiff_t>(level), headings_.end(), "");
    headings_.at(level - 1) = trim(text.substr(level));
    level_ = level;
    heading_line_ = line_;
    previous_ = header_ = {};
    return true;
  }

  // A heading with nothing under it is kept, unless the next is below it and so repeats it.
  void end_section(std::size_t next_level) {
    const std::size_t before = chunks_.size();
    for (std::span<const Piece> rest = pieces_; !rest.empty();) {
      const std::size_t count = next_cut(rest);
      add_chunk(rest.first(count));
      rest = rest.subspan(count);
    }
    pieces_.clear();
    const bool is_repeated =
        next_level > level_ && level_ > 0 && headings_.at(level_ - 1).size() <= longest_heading;
    if (chunks_.size() == before && level_ > 0 && !is_repeated && !trail().empty()) {
      chunks_.push_back({trail(), heading_line_, heading_line_, trail()});
    }
  }

  static std::size_t next_cut(std::span<const Piece> pieces) {
    std::size_t bytes = 0;
    std::size_t cut = 1;
    Boundary best = Boundary::within_line;
    for (std::size_t count = 0; count < pieces.size(); ++count) {
      // A cut that would leave a scrap counts for nothing.
      const Boundary here =
          bytes < chunk_text_bytes / 4 ? Boundary::within_line : pieces[count].boundary;
      if (count > 0 && here >= best) {
        best = here;
        cut = count;
      }
      if (bytes += pieces[count].text.size(); bytes > chunk_text_bytes) {
        return cut;
      }
    }
    return pieces.size();
  }

  [[nodiscard]] std::string trail() const {
    std::vector<std::string> parts;
    for (std::size_t level = 1; level <= level_; ++level) {
      parts.push_back(brief(headings_.at(level - 1), level == level_ ? SIZE_MAX : longest_heading));
    }
    std::erase(parts, "");
    return join(parts, " > ");
  }

  void add_chunk(std::span<const Piece> pieces) {
    const auto has_text = [](const Piece& piece) { return !trim(piece.text).empty(); };
    const auto first = std::ranges::find_if(pieces, has_text);
    if (first == pieces.end()) {
      return;
    }
    const auto backwards = pieces | std::views::reverse;
    const Piece& last = *std::ranges::find_if(backwards, has_text);
    std::vector<std::string> parts = {trail(),
                                      std::string(head(first->header, longest_table_header)),
                                      {first->text.begin(), trim(last.text).end()}};
    std::erase(parts, "");
    chunks_.push_back({join(parts, "\n"), first->line, last.line, trail()});
  }

  Markup markup_;
  std::array<std::string_view, 6> headings_;
  std::size_t level_ = 0;  // Of the last heading.
  std::size_t line_ = 0;
  std::size_t heading_line_ = 0;
  std::string_view fence_;  // What opened the code block that it is in.
  std::string_view previous_;
  std::string_view header_;  // Of the table that it is in.
  std::vector<Piece> pieces_;
  std::vector<Chunk> chunks_;
};

}  // namespace

Markup markup_of(std::string_view file_name) {
  const std::string extension = fold_case(std::filesystem::path(file_name).extension().string());
  if (extension == ".md" || extension == ".markdown" || extension == ".mdx") {
    return Markup::markdown;
  }
  if (is_among(extension, {".csv", ".tsv", ".tab", ".psv"})) {
    return Markup::table;
  }
  const bool is_prose = extension.empty() || extension == ".txt" || extension == ".rst";
  return is_prose ? Markup::prose : Markup::code;
}

std::vector<Chunk> chunks_of(std::string_view text, Markup markup) {
  Chunker chunker(markup);
  if (markup == Markup::table) {
    const auto [rows, header] = delimited_rows(text);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      chunker.add_row(rows[row], row == header);
    }
  } else {
    while (!text.empty()) {
      chunker.add_line(take_line(text));
    }
  }
  return chunker.finish();
}

}  // namespace perdure
