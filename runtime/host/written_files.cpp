#include "runtime/host/written_files.hpp"

#include <utility>

namespace perdure {

void WrittenFiles::note_start() {
  const std::scoped_lock lock(mutex_);
  ++running_;
}

void WrittenFiles::note_end(const std::optional<std::vector<std::string>>& written,
                            bool is_command) {
  const std::scoped_lock lock(mutex_);
  --running_;
  if (written) {
    known_.paths.insert(written->begin(), written->end());
  } else if (is_command) {
    known_.has_commands = true;
  } else {
    is_known_ = false;
  }
}

std::optional<WrittenFiles::Known> WrittenFiles::take() {
  const std::scoped_lock lock(mutex_);
  Known known = std::exchange(known_, {});
  const bool was_known = std::exchange(is_known_, true);
  return was_known && running_ == 0 ? std::optional(std::move(known)) : std::nullopt;
}

}  // namespace perdure
