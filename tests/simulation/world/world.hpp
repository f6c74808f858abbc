#pragma once

// What all processes of a simulation act on. One at a time can exist, as the clock is the
// program's.

#include <map>
#include <string>

#include "referees/referees.hpp"
#include "world/script.hpp"

namespace perdure::sim {

struct World {
  World();  // Sets the clock back, and empties `directory`.

  std::string directory;  // Always the same, since paths are part of a session.
  Script script;
  Referees referees;
  std::map<std::string, int> acts;  // By tool.
  int commits = 0;
  int mishaps = 0;
};

// The directory of this program's simulations. It is removed when the program ends.
[[nodiscard]] std::string simulations_directory();

}  // namespace perdure::sim
