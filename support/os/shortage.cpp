#include "support/os/shortage.hpp"

#include <algorithm>
#include <array>
#include <climits>

#include <poll.h>
#include <sys/resource.h>

namespace perdure {

bool is_shortage(int error_number) {
  return error_number == EMFILE || error_number == ENFILE || error_number == ENOMEM ||
         error_number == ENOBUFS;
}

void throw_if_shortage(const std::string& action, int error_number) {
  errno = error_number;
  if (is_shortage(error_number)) {
    throw Shortage(system_failure(action));
  }
}

void throw_system_failure(const std::string& action, int error_number) {
  throw_if_shortage(action, error_number);
  throw system_failure(action);
}

std::size_t raise_descriptor_limit() {
  constexpr rlim_t plenty = 65'536;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, plenty));
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

// poll() marks each number that is not open. The kernel gives out the lowest free number, so the
// search starts from the highest, and one call is enough unless descriptors are scarce.
bool has_spare_descriptors(std::size_t reserves) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  int number = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
  std::array<pollfd, 128> probes{};
  auto wanted = static_cast<std::ptrdiff_t>(reserves) * std::clamp(number / 8, 1, 32);
  while (wanted > 0 && number > 0) {
    const int count = std::min<int>(number, probes.size());
    std::generate_n(probes.begin(), count, [&] { return pollfd{.fd = --number}; });
    poll(probes.data(), count, 0);
    wanted -= std::count_if(probes.begin(), probes.begin() + count,
                            [](const pollfd& probe) { return probe.revents == POLLNVAL; });
  }
  return wanted <= 0;
}

}  // namespace perdure
