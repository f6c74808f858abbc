#pragma once

// How Perdure's own words are told apart from a tool's.

#include <string>
#include <string_view>

namespace perdure {

// Appends a remark of ours to a tool's output, in brackets and on a line of its own.
inline void add_remark(std::string& output, std::string_view remark) {
  if (!output.empty() && !output.ends_with('\n')) {
    output += '\n';
  }
  output.append("[").append(remark).append("]\n");
}

}  // namespace perdure
