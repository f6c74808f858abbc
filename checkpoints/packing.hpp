#pragma once

// How JSON becomes the bytes of a record: large parts move to blobs, and the rest is compressed.
// Any thread may call these. Bytes that do not read back throw a `damaged` Error.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/store.hpp"
#include "support/json.hpp"

namespace perdure {

[[nodiscard]] std::string compress(std::string_view text);
[[nodiscard]] std::string decompress(std::string_view bytes);

// Replaces each member or item of `value` that takes `threshold` bytes or more with
// {"blob": SHA-256}, innermost first, and adds it to `blobs`. Equal content is thus stored once,
// whichever events and snapshots hold it.
[[nodiscard]] Json detach_blobs(const Json& value, std::size_t threshold, std::vector<Blob>& blobs);

// The same for `value` itself, as one blob whatever its size.
[[nodiscard]] Json detach_whole(const Json& value, std::vector<Blob>& blobs);

// Parses a text that detach_blobs went into, and puts its blobs back.
[[nodiscard]] Json attach_blobs(std::string_view text, Store& store);

}  // namespace perdure
