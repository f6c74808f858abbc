#pragma once

// Connects sessions to the real world: their models, their tools, the clock and signals. All of it
// is for the thread of the host's loop.

#include <exception>
#include <functional>
#include <memory>
#include <optional>

#include "runtime/host/host.hpp"
#include "runtime/host/local_tools.hpp"
#include "runtime/loop/world.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/os/pool.hpp"

namespace perdure {

// A session's tools on this machine. Kept from one run to the next, it keeps MCP servers going.
struct Toolbox {
  ToolSite site;
  std::unique_ptr<ToolRunner> runner;
};

struct RunOptions {
  Observer observer;
  Input source;  // If this names an agent file, a change to that takes effect at the next turn.
  std::shared_ptr<Toolbox> toolbox = std::make_shared<Toolbox>();
  // For a subagent. Its files are its root's, and have to be durable there before its results are.
  const ToolSite* parent = nullptr;
  CommitFiles record_files;
  SignalSource root_signals;
  // Whether a worker will wake the session from a sleep, as a parent does for its subagent.
  // Otherwise the run lasts through it.
  bool is_woken_by_workers = false;
  // If set, what the journal holds is committed before anything else is done, and then this is
  // told. It must not drop the Run.
  std::function<void()> on_stored;
};

// One session, running on the host's loop until it stops. Dropping it is the same as a crash. The
// journal outlives it, and others leave the journal alone once the loop goes on.
class Run {
 public:
  // It may drop the Run. After a failure, the journal is ahead of the store.
  using OnStop = std::function<void(const std::exception_ptr& failure)>;

  virtual ~Run() = default;

  // Looks at the inbox now, and not at the next interval.
  virtual void nudge() = 0;

  // As Driver::tell(). False, and nothing is done, unless the session is running.
  virtual bool tell(Proposal proposal) = 0;

  // Stops as soon as the calls with effects have finished.
  virtual void wind_down() = 0;

  [[nodiscard]] virtual bool has_calls_running() const = 0;

  [[nodiscard]] virtual const Secrets& secrets() const = 0;

  // Whether the session's stop is recorded, so that the store may show it before OnStop is called.
  [[nodiscard]] virtual bool is_stopping() const = 0;
};

// Throws bad input, before anything is committed, if the session lacks something here. The run
// begins in a later round of the loop, and a workspace that cannot be used is its failure.
[[nodiscard]] std::unique_ptr<Run> start_run(Host& host, Journal& journal, RunOptions options,
                                             Run::OnStop on_stop);

// Runs the loop until the session stops. SIGINT, SIGTERM or SIGHUP ends the run early, and is
// returned: calls with effects get three seconds to finish, or until the next signal.
std::optional<int> drive(Host& host, Journal& journal, RunOptions options);

}  // namespace perdure
