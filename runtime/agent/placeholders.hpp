#pragma once

// Refuses braces in an agent file that look like a placeholder and would never be filled. The check
// is made as a file is read, so what a session has stored still opens. Both functions throw bad
// input that names the placeholder and no line.

#include <string>
#include <string_view>

namespace perdure {

// For a template, which takes {{name}} but no index or filter, as in {{name[0]}}.
void check_template(std::string_view text);

// For text that is no template, such as a URL. Returns it with each \{{ as {{.
[[nodiscard]] std::string literal_text(std::string_view text);

}  // namespace perdure
