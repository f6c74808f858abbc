#include "world/world.hpp"

#include <cstdlib>
#include <filesystem>

#include "scratch.hpp"
#include "world/seams.hpp"

namespace perdure::sim {

namespace fs = std::filesystem;

std::string simulations_directory() {
  static const Scratch scratch = [] {
    // In memory, as syncs would otherwise take most of the time.
    if (fs::is_directory("/dev/shm")) {
      setenv("TMPDIR", "/dev/shm", 1);
    }
    setenv("PERDURE_LOG", "off", 0);
    setenv(secret_name, secret, 1);
    return Scratch();
  }();
  return scratch.path();
}

World::World() : directory(simulations_directory() + "/world") {
  fs::remove_all(directory);
  seams = {};
}

}  // namespace perdure::sim
