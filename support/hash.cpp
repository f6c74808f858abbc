#include "support/hash.hpp"

#include <array>

#include <boost/algorithm/hex.hpp>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <unistd.h>
#include <xxhash.h>

#include "support/error.hpp"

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

std::string hmac_sha256(std::string_view key, std::string_view message) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> mac{};
  PERDURE_CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                     reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                     mac.data(), nullptr) != nullptr);
  return {mac.begin(), mac.end()};
}

std::string random_name(std::size_t length) {
  constexpr std::string_view alphabet = "0123456789abcdefghjkmnpqrstvwxyz";  // Crockford's.
  // The standard's random_device may use an instruction that takes microseconds for each number.
  std::string name(length, ' ');
  PERDURE_CHECK(getentropy(name.data(), name.size()) == 0);
  for (char& letter : name) {
    letter = alphabet[static_cast<unsigned char>(letter) % alphabet.size()];
  }
  return name;
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  // OpenSSL would otherwise look the algorithm up each time, which takes longer than a short text.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  PERDURE_CHECK(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1);
}

Sha256::Sha256(const Sha256& other) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) { *this = other; }

Sha256& Sha256::operator=(const Sha256& other) {
  if (this != &other) {
    PERDURE_CHECK(context_ && EVP_MD_CTX_copy_ex(context_.get(), other.context_.get()) == 1);
  }
  return *this;
}

void Sha256::add(std::string_view bytes) {
  PERDURE_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Sha256::digest() const {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
  PERDURE_CHECK(EVP_DigestFinal_ex(Sha256(*this).context_.get(), sum.data(), nullptr) == 1);
  std::string hex;
  boost::algorithm::hex_lower(sum, std::back_inserter(hex));
  return hex;
}

}  // namespace perdure
