#pragma once

// A session's conversation in the formats that other programs read. Nothing in them is folded or
// shortened.

#include <functional>
#include <string>
#include <string_view>

#include "checkpoints/reader.hpp"
#include "support/json.hpp"

namespace perdure {

using TextSink = std::function<void(std::string_view)>;

// {"tools": [...], "messages": [...]} in OpenAI's chat format.
void write_messages(const Log& log, const TextSink& out);

// Harbor's Agent Trajectory Interchange Format, version 1.7.
void write_atif(const Log& log, const TextSink& out);

// For the replay provider.
void write_recording(const Log& log, const TextSink& out);

}  // namespace perdure
