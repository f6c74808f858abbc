#pragma once

// Connects sessions to the real world: their models, their tools, the clock and signals.

#include <exception>
#include <functional>
#include <memory>
#include <optional>

#include "runtime/host/local_tools.hpp"
#include "runtime/loop/driver.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/os/pool.hpp"

namespace perdure {

// What the sessions of one thread share. It outlives their runs.
struct Host {
  explicit Host(const OpenStore& where)
      : storage(&where), http(loop), committer(loop), pool(loop, 24) {}

  const OpenStore* storage;
  EventLoop loop;
  HttpClient http;
  Committer committer;
  Pool pool;  // For what may take long: workspaces, searches, users' operations.
  ToolRunner* functions = nullptr;  // For the tools that the program itself provides.
  // The files of all agents that run here, if set. One that could write another's could run
  // anything.
  std::function<std::vector<std::string>()> guarded_files;
};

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
  std::function<void()> record_files;
};

// One session, running on the host's loop until it stops. Dropping it is the same as a crash.
class Run {
 public:
  // It may drop the Run. After a failure, the journal is ahead of the store.
  using OnStop = std::function<void(const std::exception_ptr& failure)>;

  virtual ~Run() = default;

  // Looks at the inbox now, and not at the next interval.
  virtual void nudge() = 0;

  // Stops as soon as the calls with effects have finished.
  virtual void wind_down() = 0;

  [[nodiscard]] virtual bool has_calls_running() const = 0;
};

// Throws bad input, before anything is committed, if the session lacks something here.
[[nodiscard]] std::unique_ptr<Run> start_run(Host& host, Journal& journal, RunOptions options,
                                             Run::OnStop on_stop);

// Runs the loop until the session stops. SIGINT, SIGTERM or SIGHUP ends the run early, and is
// returned: calls with effects get three seconds to finish, or until the next signal.
std::optional<int> drive(Host& host, Journal& journal, RunOptions options);

inline constexpr Milliseconds grace_period = 3000;

}  // namespace perdure
