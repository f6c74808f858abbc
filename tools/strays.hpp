#pragma once

// A supervisor that gets SIGKILL frees its lock and leaves its program's processes running. They
// are found by a marker, a NAME=VALUE, in the environment that they started with. A search
// reads every process, so it belongs on the pool. It throws a Shortage if descriptors run out.

#include <functional>
#include <string>

namespace perdure {

using IsMarker = std::function<bool(const std::string&)>;

[[nodiscard]] bool has_strays(const IsMarker& marker);

// Does not wait for them to end.
void kill_strays(const IsMarker& marker);

}  // namespace perdure
