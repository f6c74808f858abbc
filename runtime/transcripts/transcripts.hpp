#pragma once

// Reads the conversations of other programs. The caller reads the files; nothing here does I/O.

#include <string>
#include <string_view>

#include "runtime/models/transcript.hpp"

namespace perdure {

// Takes JSON or JSON Lines in any of the formats of formats.hpp, and tells them apart by itself.
// Throws bad input that names the place at fault, and the kind of content that cannot be read.
[[nodiscard]] Transcript parse_transcript(std::string_view text, const std::string& name);

// Of OpenAI's chat messages: a list, or an object with `messages` and perhaps `tools`. It reads
// only the text of each, and leaves other parts to the caller.
[[nodiscard]] Transcript transcript_of(const Json& document, const std::string& name);

}  // namespace perdure
