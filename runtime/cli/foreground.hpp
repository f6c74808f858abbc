#pragma once

// Runs a session in this process, for `run`, `resume` and `chat`, on the thread that calls it.

#include <memory>
#include <optional>
#include <string>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/service/steering.hpp"

namespace perdure {

// The options and the store outlive it. Its MCP servers keep going from one run to the next.
class Foreground {
 public:
  Foreground(const Options& options, const OpenStore& storage)
      : options_(&options), host_(storage) {}

  // Shows progress, asks a person at a terminal, reports the end, and returns the exit status.
  int run_to_a_stop(Journal first);

  // One that came during the last run, even if too late to cut it short.
  [[nodiscard]] std::optional<int> signal() const { return signal_; }

 private:
  const Options* options_;
  Host host_;
  std::shared_ptr<Toolbox> toolbox_ = std::make_shared<Toolbox>();
  std::optional<int> signal_;
};

}  // namespace perdure
