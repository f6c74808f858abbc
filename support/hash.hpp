#pragma once

// Checksums, digests and random names. Any thread may use the functions, and a Sha256 is for one
// thread at a time.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace perdure {

// XXH3-64. Catches accidents, not forgery.
[[nodiscard]] std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0);
[[nodiscard]] std::uint64_t checksum_of_all(std::initializer_list<std::string_view> parts,
                                            std::uint64_t seed);

// SHA-256 in hex, for naming content that others can choose.
[[nodiscard]] std::string digest(std::string_view bytes);

// Its 32 bytes.
[[nodiscard]] std::string hmac_sha256(std::string_view key, std::string_view message);

// Unpredictable lower-case letters and digits, five bits each.
[[nodiscard]] std::string random_name(std::size_t length);

// The SHA-256 of bytes that come in parts. A copy goes on from the same point.
class Sha256 {
 public:
  Sha256();
  Sha256(const Sha256& other);
  Sha256& operator=(const Sha256& other);
  ~Sha256() = default;

  void add(std::string_view bytes);

  // Of all that was added so far, in hex.
  [[nodiscard]] std::string digest() const;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace perdure
