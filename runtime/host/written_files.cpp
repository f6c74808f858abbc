#include "runtime/host/written_files.hpp"

#include <utility>

namespace perdure {

void WrittenFiles::note_start() {
  const std::scoped_lock lock(mutex_);
  ++running_;
}

void WrittenFiles::note_end(const std::optional<std::vector<std::string>>& written) {
  const std::scoped_lock lock(mutex_);
  --running_;
  if (written) {
    paths_.insert(written->begin(), written->end());
  } else {
    is_known_ = false;
  }
}

std::optional<std::set<std::string>> WrittenFiles::take() {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> paths = std::exchange(paths_, {});
  const bool was_known = std::exchange(is_known_, true);
  return was_known && running_ == 0 ? std::optional(std::move(paths)) : std::nullopt;
}

}  // namespace perdure
