#pragma once

// The calls of a session that are sessions themselves. It is for the loop's thread, and the host,
// the parent's journal and the options outlive it.

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/host/run.hpp"

namespace perdure {

// Runs the subagents of one session. Each is a session of its own, so a call that was interrupted
// is carried on by resuming its child, and nothing in it happens twice.
class Subagents {
 public:
  Subagents(Host& host, const Journal& parent, const RunOptions& options, CommitFiles record_files,
            SignalSource root_signals)
      : host_(&host),
        parent_(&parent),
        options_(&options),
        record_files_(std::move(record_files)),
        root_signals_(std::move(root_signals)) {}

  // As ToolRunner::run. Dropping the handle is a crash of the child.
  [[nodiscard]] Handle run(const Invocation& invocation, std::function<void(ToolResult)> done);

  // A call that was cancelled or is overdue ends with what its child has done. Any other is
  // resumable.
  [[nodiscard]] Handle investigate(const Invocation& invocation,
                                   std::function<void(Finding)> done) const;

  // As Run's, for each child that runs.
  void nudge();
  void wind_down();

 private:
  class Child;

  Host* host_;
  const Journal* parent_;
  const RunOptions* options_;
  CommitFiles record_files_;
  SignalSource root_signals_;
  std::vector<std::weak_ptr<Child>> children_;
};

}  // namespace perdure
