#pragma once

#include <string>
#include <string_view>

namespace perdure {

struct FormedText {
  std::string bytes;
  std::string
      remark;  // Sentences for the model, each after a space, if the bytes are not its text.
};

// `text`, which is UTF-8, as an editor would save it over `old`: with that file's byte order mark,
// its encoding if it is UTF-16, and the line ends that most of its lines have. It is pure.
[[nodiscard]] FormedText in_form_of(std::string_view old, std::string_view text);

}  // namespace perdure
