#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace perdure {

struct FleetOptions {
  std::vector<std::string> agent_files;
  std::size_t max_running = 100;
  double grace = 3;  // Seconds that calls with effects have after a signal.
};

}  // namespace perdure
