#pragma once

// What the property tests share. PERDURE_SEEDS says how many seeds to try, and PERDURE_FIRST_SEED
// where to start.

#include <cstddef>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

namespace perdure {

struct Seeds {
  int first = 1;
  int count = 0;
  bool has_usual = true;  // Only then can a test expect to have reached its rarer paths.
};

inline Seeds chosen_seeds(int usual_count) {
  const auto setting = [](const char* name, int otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr ? std::stoi(value) : otherwise;
  };
  const int first = setting("PERDURE_FIRST_SEED", 1);
  const int count = setting("PERDURE_SEEDS", usual_count);
  return {first, count, first == 1 && count >= usual_count};
}

inline std::string how_to_repeat(int seed) {
  return "To repeat: PERDURE_FIRST_SEED=" + std::to_string(seed) + " PERDURE_SEEDS=1";
}

// The standard fixes the engine's numbers, but not those of its distributions. Nor does it fix the
// order of a call's arguments or of the sides of a +, so neither may hold two throws.
class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}

  std::size_t below(std::size_t bound) { return engine_() % bound; }
  bool percent(std::size_t chance) { return below(100) < chance; }

  template <class T>
  T among(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  std::string word(const std::vector<std::string>& choices) { return among(choices); }

 private:
  std::mt19937 engine_;
};

}  // namespace perdure
