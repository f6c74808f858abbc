#pragma once

#include <functional>
#include <string>
#include <vector>

namespace perdure {

// For Host::guarded_files: these agent files, and all that they name. It reads them again when one
// has changed, and never forgets a path.
[[nodiscard]] std::function<std::vector<std::string>()> files_of_agents(
    std::vector<std::string> agent_files);

}  // namespace perdure
