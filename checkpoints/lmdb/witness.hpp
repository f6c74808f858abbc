#pragma once

// What the last commit left, in a file of its own. LMDB has no checksums, so without it a data file
// that has gone back a commit, or has lost its end, would look sound.
//
// The file is never synced: a witness may be missing or behind, but never asks for more than the
// data file durably has. Any thread may use it.

#include <cstdint>
#include <string>

#include "support/os/files.hpp"

namespace perdure::lmdb {

struct Witness {
  std::uint64_t transaction = 0;  // Its id.
  std::uint64_t last_page = 0;
  std::uint64_t length = 0;  // Of the data file, which only a rewrite makes shorter.
  // The same id, or the one before if a power failure may undo this one.
  std::uint64_t durable = 0;
};

class WitnessFile {
 public:
  WitnessFile(const std::string& directory, bool writable);

  [[nodiscard]] static std::string path_in(const std::string& directory);

  // All zeros if there is none that is sound.
  [[nodiscard]] Witness read() const;

  // A failure leaves the witness behind, which is safe.
  void write(const Witness& witness) const;

  // Asks the kernel to write it to the disk now, and not in half a minute. It waits for nothing.
  void hasten() const;

  // Durably, before the ids that it knows are given to other commits.
  void clear() const;

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace perdure::lmdb
