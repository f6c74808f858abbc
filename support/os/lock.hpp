#pragma once

#include <string>
#include <string_view>

#include "support/os/files.hpp"

namespace perdure {

// Named locks that share one empty file, so that there is nothing to clean up. A lock lasts until
// the last copy of its descriptor closes, as it does when its process dies; no PID is recorded.
// Any thread may use them. Each function that opens the file throws a Shortage if descriptors ran
// out.

// An empty Descriptor if someone holds the lock, in this process or another. Creates `file`.
[[nodiscard]] Descriptor try_exclusive_lock(const std::string& file, std::string_view name);

// At once, even if a fork that has yet to close its copies of our descriptors has one.
void unlock(const Descriptor& held);

// Many can hold this at once. It waits while one has made it exclusive. Creates `file`.
[[nodiscard]] Descriptor shared_lock(const std::string& file, std::string_view name);

// False, and still shared, if another holds it too.
[[nodiscard]] bool make_exclusive(const Descriptor& shared, std::string_view name);

// Looks without taking the lock, so it never makes a try_exclusive_lock fail.
[[nodiscard]] bool is_locked(const std::string& file, std::string_view name);

// The same two for locks of which thousands are held at once. Linux walks all of a file's locks for
// each change, so these are spread over the files of a folder beside `file`.
[[nodiscard]] Descriptor try_sharded_lock(const std::string& file, std::string_view name);
[[nodiscard]] bool has_sharded_lock(const std::string& file, std::string_view name);

}  // namespace perdure
