#pragma once

#include <string>

#include "runtime/service/transfer/importing.hpp"

namespace perdure {

struct BundleFile {
  int descriptor = -1;  // It is read twice: nothing is written until all of it has been checked.
  std::string name;     // For errors.
};

// Adds the session with its subagents and files, or brings the store's copy of it forward. Throws
// bad input, and changes nothing, if that copy has gone on in another way.
ImportResult import_bundle(const OpenStore& storage, const ImportOptions& options,
                           const BundleFile& file);

}  // namespace perdure
