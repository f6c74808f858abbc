#pragma once

// Between a file on disk and its entry in a manifest. Any thread may use these.

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include <sys/stat.h>

#include "state/files.hpp"

namespace perdure {

// All but the chunks. Nothing for what is not a file, a link or a directory. A link to an absolute
// path inside `root` becomes a relative one.
[[nodiscard]] std::optional<FileEntry> entry_from(const std::string& root, const std::string& path,
                                                  const struct stat& status);

// Passes each chunk of a file to `take`, until that returns false. Returns whether all were taken.
// Throws bad input if the file cannot be read, and a Shortage if descriptors ran out.
bool read_chunks(const std::string& file, const std::function<bool(std::string_view)>& take);

// The whole entry for what is at `path` now, if anything is.
[[nodiscard]] std::optional<FileEntry> entry_on_disk(const std::string& root,
                                                     const std::string& path);

// Ends a long job with an Error once nobody waits for it.
void throw_if_stopped(const std::stop_token& stop);

}  // namespace perdure
