#pragma once

// A session's conversation in the formats that other programs read. Nothing in them is folded or
// shortened. Writing one only reads the log.

#include <functional>
#include <string_view>

#include "runtime/service/transfer/transfers.hpp"

namespace perdure {

using TextSink = std::function<void(std::string_view)>;

// `messages` is OpenAI's {"tools": [...], "messages": [...]}, `atif` is version 1.7 of Harbor's
// Agent Trajectory Interchange Format, and `replay` is a recording for the replay provider.
void write_transcript(const Log& log, ExportFormat format, const TextSink& out);

}  // namespace perdure
