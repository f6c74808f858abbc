#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace perdure {

// What a run's calls have written since its workspace was last looked at. Only the file tools can
// say that. A command leaves no process behind, so a watch on the workspace sees all that it wrote.
// Any other call may have changed anything. Any thread may use it.
class WrittenFiles {
 public:
  struct Known {
    std::set<std::string> paths;
    bool has_commands = false;
  };

  // A call that is dropped never ends, so nothing is known for the rest of the run.
  void note_start();
  void note_end(const std::optional<std::vector<std::string>>& written, bool is_command);

  // Nothing if any file may have changed. It begins anew.
  [[nodiscard]] std::optional<Known> take();

 private:
  std::mutex mutex_;
  std::size_t running_ = 0;
  bool is_known_ = true;
  Known known_;
};

}  // namespace perdure
