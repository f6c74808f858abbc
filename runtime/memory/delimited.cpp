#include "runtime/memory/delimited.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t sampled_rows = 30;

struct DelimitedRow {
  std::string_view text;
  std::size_t cells = 0;
  std::size_t filled = 0;  // The cells that are not blank.
  bool starts_blank = false;
};

// As in RFC 4180. A quote that no cell's end closes is an ordinary character, as in "5" pipe".
std::size_t cell_end(std::string_view text, std::size_t start, char separator) {
  constexpr std::size_t longest_quoted = 32'768;  // Excel's limit.
  const auto ends_cell = [&](std::size_t at) {
    return at == text.size() || text[at] == separator || text[at] == '\n';
  };
  if (text.substr(start).starts_with('"')) {
    const std::string_view reach = text.substr(0, start + longest_quoted);
    std::size_t quote = reach.find('"', start + 1);
    while (quote != std::string_view::npos && text.substr(quote).starts_with(R"("")")) {
      quote = reach.find('"', quote + 2);
    }
    if (quote != std::string_view::npos && ends_cell(quote + 1)) {
      return quote + 1;
    }
  }
  while (!ends_cell(start)) {
    ++start;
  }
  return start;
}

std::vector<DelimitedRow> split_rows(std::string_view text, char separator, std::size_t most) {
  std::vector<DelimitedRow> rows;
  while (!text.empty() && rows.size() < most) {
    DelimitedRow& row = rows.emplace_back();
    std::size_t start = 0;
    for (bool has_more = true; has_more; ++row.cells) {
      const std::size_t end = cell_end(text, start, separator);
      row.filled += is_among(trim(text.substr(start, end - start)), {"", R"("")"}) ? 0 : 1;
      row.starts_blank = row.starts_blank || row.filled == 0;
      has_more = end < text.size() && text[end] == separator;
      start = end + 1;
    }
    row.text = text.substr(0, start);
    text.remove_prefix(row.text.size());
  }
  return rows;
}

// How many rows have the commonest width of two cells or more, and that width.
std::pair<std::size_t, std::size_t> usual_width(const std::vector<DelimitedRow>& rows) {
  std::map<std::size_t, std::size_t> counts;
  std::pair<std::size_t, std::size_t> usual;
  for (const DelimitedRow& row : rows) {
    if (row.cells > 1) {
      usual = std::max(usual, {++counts[row.cells], row.cells});
    }
  }
  return usual;
}

}  // namespace

DelimitedRows delimited_rows(std::string_view text) {
  const char separator = std::ranges::max({',', ';', '\t', '|'}, {}, [&](char candidate) {
    return usual_width(split_rows(text, candidate, sampled_rows));
  });
  const std::vector<DelimitedRow> sample = split_rows(text, separator, sampled_rows);
  // A title fills a cell or two, and a header about as many as the fullest row does.
  std::size_t fullest = 0;
  for (const DelimitedRow& row : sample) {
    fullest = std::max(fullest, row.filled);
  }
  fullest = std::min(fullest, std::max<std::size_t>(usual_width(sample).second, 1));
  const auto header = std::ranges::find_if(sample, [&](const DelimitedRow& row) {
    // The column of the rows' names often has no name itself, as when pandas writes its index.
    const bool lacks_only_first = row.starts_blank && row.filled > 0 && row.filled + 1 == row.cells;
    return 2 * (lacks_only_first ? row.cells : row.filled) > fullest;
  });

  DelimitedRows table{.header = static_cast<std::size_t>(header - sample.begin())};
  for (const DelimitedRow& row : split_rows(text, separator, SIZE_MAX)) {
    table.rows.push_back(row.text);
  }
  return table;
}

}  // namespace perdure
