#pragma once

// What a user says about a Fleet. It is a value.

#include <cstddef>
#include <string>
#include <vector>

namespace perdure {

// Apart from the Fleet, so that the command line can fill it in without including the host.
struct FleetOptions {
  std::vector<std::string> agent_files;
  std::size_t max_running = 100;  // The limit of descriptors may allow fewer.
  double grace = 3;               // Seconds that calls with effects have after a signal.
  bool is_private = false;        // It serves one program, as the command line does one person.
};

}  // namespace perdure
