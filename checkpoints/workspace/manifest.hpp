#pragma once

// A workspace's files, as they follow from a log. Reading the log blocks, and throws on damage.

#include "checkpoints/reader.hpp"

namespace perdure {

// The workspace as it was last recorded, up to event `last`.
[[nodiscard]] Manifest manifest_at(const Log& log, Seq last);
void apply_changes(Manifest& manifest, const FilesRecorded& changes);

}  // namespace perdure
