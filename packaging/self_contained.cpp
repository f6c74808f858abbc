// What the self-contained program does differently, since its libraries are its own and the machine
// may hold nothing else. It is linked into no other build.

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <absl/time/internal/cctz/include/cctz/zone_info_source.h>
#include <openssl/crypto.h>
#include <sys/random.h>
#include <unistd.h>

#include "packaging/time_zones.hpp"

namespace perdure {
namespace {

using absl::time_internal::cctz::ZoneInfoSource;
using OpenZone = std::function<std::unique_ptr<ZoneInfoSource>(const std::string&)>;

// The machine's openssl.cnf is written for its own OpenSSL, and may name algorithms or providers
// that this one lacks. So only a file that the user names is read.
[[gnu::constructor]] void skip_openssl_configuration() {
  if (std::getenv("OPENSSL_CONF") == nullptr) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  }
}

class CarriedZone : public ZoneInfoSource {
 public:
  explicit CarriedZone(std::string_view bytes) : rest_(bytes) {}

  std::size_t Read(void* into, std::size_t size) override {
    const std::size_t count = rest_.copy(static_cast<char*>(into), size);
    rest_.remove_prefix(count);
    return count;
  }

  int Skip(std::size_t size) override {
    rest_.remove_prefix(std::min(size, rest_.size()));
    return 0;
  }

 private:
  std::string_view rest_;
};

// The machine's rules come first, since they get updates.
std::unique_ptr<ZoneInfoSource> open_zone(const std::string& name, const OpenZone& from_machine) {
  if (auto found = from_machine(name)) {
    return found;
  }
  const auto carried = find_time_zone(name);
  return carried ? std::make_unique<CarriedZone>(*carried) : nullptr;
}

}  // namespace
}  // namespace perdure

// This replaces Abseil's weak definition.
absl::time_internal::cctz_extension::ZoneInfoSourceFactory
    absl::time_internal::cctz_extension::zone_info_source_factory = perdure::open_zone;

// Debian compiled its libraries against glibc 2.36, and they use these two of its names.
extern "C" {

char __libc_single_threaded = 0;  // It is always safe to assume other threads.

void arc4random_buf(void* buffer, std::size_t size) {
  for (std::span rest(static_cast<char*>(buffer), size); !rest.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(getrandom(rest.data(), rest.size(), 0));
    if (count < 0) {
      std::abort();
    }
    rest = rest.subspan(count);
  }
}
}
