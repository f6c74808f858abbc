#pragma once

#include <string>
#include <string_view>

namespace perdure {

enum class LoneSurrogate {
  replaced,  // By U+FFFD.
  as_text,   // Its backslash is escaped, so a string that is itself JSON still holds the escape.
};

// Half a surrogate pair is legal JSON that Boost.JSON rejects, and servers do send it. Gives `json`
// as UTF-8 without one.
[[nodiscard]] std::string mend_json(std::string_view json, LoneSurrogate how);

}  // namespace perdure
