#pragma once

// The rows of a CSV or TSV file, as spreadsheets save them. It is pure, and takes any text.

#include <cstddef>
#include <string_view>
#include <vector>

namespace perdure {

struct DelimitedRows {
  // All of the text, each row with its line end. A quoted cell may have line ends too.
  std::vector<std::string_view> rows;
  std::size_t header = 0;  // The index of the row with the columns' names. Titles come before it.
};

// The separator is whichever of comma, semicolon, tab and bar gives rows of the most even width.
[[nodiscard]] DelimitedRows delimited_rows(std::string_view text);

}  // namespace perdure
