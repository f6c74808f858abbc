#pragma once

#include <string>
#include <vector>

#include "checkpoints/store.hpp"

namespace perdure {

struct Soundness {
  std::vector<std::string> damage;
  int last_good_turn = 0;  // Up to its end, the log and the files are whole.
  Seq events = 0;          // That were read.
};

// Reads every record of a session: replays its log, holds each snapshot against that, and checks
// the content of its files against their hashes.
[[nodiscard]] Soundness verify_session(Store& store, const std::string& id);

// A store that keeps its own file, which can be damaged where no session or note is.
class StoreFile {
 public:
  virtual ~StoreFile() = default;

  // Throws a `damaged` Error that says what is wrong, and how to save the rest.
  virtual void verify_file() = 0;
};

}  // namespace perdure
