#pragma once

// The YAML between two lines of dashes at the top of a Markdown file. Reading it is pure.

#include <map>
#include <string>
#include <string_view>

namespace perdure {

struct FrontMatter {
  std::map<std::string, std::string> fields;  // Those at the top level whose values are scalars.
  std::string body;                           // What follows it.
};

// `text` is from saved_text(). Throws bad input that names `file` and the line.
[[nodiscard]] FrontMatter read_front_matter(std::string_view text, std::string_view file);

}  // namespace perdure
