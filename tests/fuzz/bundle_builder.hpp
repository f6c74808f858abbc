#pragma once

#include <string_view>

namespace perdure {

// Writes the archive that a text describes, with the sums and hashes that no fuzzer could guess.
//
//   == NAME    starts a member, and the lines up to the next are its content
//
// A log holds events, as as_next_entry() takes them, and a file's "chunks" hold its content. Left
// empty, snapshot.json, workspace.json, blobs/ and SHA256SUMS get what follows from the logs.
// Throws a `failed` Error for a name that tar cannot hold.
void build_bundle(std::string_view description, int descriptor);

}  // namespace perdure
