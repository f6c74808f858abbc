#include "support/sha256.hpp"

#include <array>

#include <boost/algorithm/hex.hpp>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "support/error.hpp"

namespace perdure {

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
