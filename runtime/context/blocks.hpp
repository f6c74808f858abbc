#pragma once

// Text between tags in a prompt, which cannot get out of them.

#include <string>
#include <string_view>

namespace perdure {

// `text`, changed only so that it can neither close `tag` nor pose as a pin or the user's words.
[[nodiscard]] std::string escaped_within(std::string_view tag, std::string_view text);

// That, under the line `about` and between the tags. Empty if `text` is.
[[nodiscard]] std::string tagged_block(std::string_view tag, std::string_view about,
                                       std::string_view text);

}  // namespace perdure
