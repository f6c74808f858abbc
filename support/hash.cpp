#include "support/hash.hpp"

#include <random>

#include <xxhash.h>

#include "support/sha256.hpp"

// The same checksums with the widest vectors that the processor has.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

namespace perdure {

std::uint64_t checksum(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t checksum_of_all(std::initializer_list<std::string_view> parts, std::uint64_t seed) {
  for (const std::string_view part : parts) {
    seed = checksum(part, seed);
  }
  return seed;
}

std::string digest(std::string_view bytes) {
  Sha256 sum;
  sum.add(bytes);
  return sum.digest();
}

std::string random_name(std::size_t length) {
  constexpr std::string_view alphabet = "0123456789abcdefghjkmnpqrstvwxyz";  // Crockford's.
  std::random_device source;
  std::string name(length, ' ');
  for (char& letter : name) {
    letter = alphabet[source() % alphabet.size()];
  }
  return name;
}

}  // namespace perdure
