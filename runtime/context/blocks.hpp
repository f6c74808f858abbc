#pragma once

// Text between tags in a prompt, which cannot get out of them.

#include <string>
#include <string_view>

namespace perdure {

// `text` under the line `about`, between tags that nothing in it can close. Nor can it pose as a
// pin or as the user's words. Empty if `text` is.
[[nodiscard]] std::string tagged_block(std::string_view tag, std::string_view about,
                                       std::string_view text);

}  // namespace perdure
