#include "runtime/host/local_tools.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "support/log.hpp"
#include "support/os/lock.hpp"
#include "tools/builtin/file_tools.hpp"
#include "tools/command_tool.hpp"
#include "tools/http_tool.hpp"
#include "tools/mcp/call.hpp"
#include "tools/mcp/listing.hpp"
#include "tools/mcp/stdio.hpp"
#include "tools/strays.hpp"

namespace perdure {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Milliseconds poll_interval = 20;
constexpr Milliseconds back_off = 250;
constexpr int looks_before_warning =
    125;  // A server that is asked to end takes two seconds at most.

// A chain of waits for one call. It owns the current one, so dropping it ends the chain.
struct Task {
  EventLoop* loop = nullptr;
  std::shared_ptr<const ToolSite> site;
  Tool tool;
  Invocation invocation;
  std::shared_ptr<McpConnection> connection;  // For an MCP tool, if the site has its server.
  Descriptor lock;  // Whoever holds it may act for the call: we, or the supervisor of an attempt.
  Handle pending;
};

void lock_after(Task& task, Milliseconds delay, const std::function<void()>& next) {
  task.pending = task.loop->after(delay, [&task, next] {
    task.lock = try_exclusive_lock(task.site->lock_file, "call:" + task.invocation.call);
    if (task.lock) {
      next();
    } else {
      lock_after(task, poll_interval, next);
    }
  });
}

void start_process(Task& task, ProcessRequest request, std::function<void(ProcessResult)> next) {
  request.lock = std::move(task.lock);
  task.pending = run_process(*task.loop, std::move(request), std::move(next));
}

// One run of a tool.
class Attempt {
 public:
  Attempt(Task task, HttpClient& http, std::function<void(ToolResult)> done)
      : task_(std::move(task)), http_(http), done_(std::move(done)) {
    lock_after(task_, 0, [this] { begin(); });
  }

 private:
  void begin() {
    const ToolSite& site = *task_.site;
    const Tool& tool = task_.tool;
    PERDURE_CHECK(tool.kind != ToolKind::runtime);
    const Invocation& invocation = task_.invocation;
    if (const Milliseconds left = invocation.deadline - wall_clock();
        invocation.deadline > 0 && left + deadline_slack < tool.timeout) {
      task_.tool.timeout = left;
    }
    if (invocation.may_begin && (!invocation.may_begin() || tool.timeout <= 0)) {
      finish({.ending = ToolResult::Ending::unsent,
              .output = "its time had passed before it could begin"});
    } else if (tool.kind == ToolKind::http) {
      post();
    } else if (tool.kind == ToolKind::mcp) {
      call_server();
    } else if (tool.kind == ToolKind::command) {
      run(command_request(site, tool, tool.command, task_.invocation));
    } else if (tool.name == "shell") {
      run(shell_request(site, tool, task_.invocation));
    } else {
      finish(run_file_tool(site, tool.name, parse_stored_json(task_.invocation.arguments)));
    }
  }

  void run(ProcessRequest request) {
    request.deadline = task_.invocation.deadline;
    start_process(task_, std::move(request), [this](const ProcessResult& process) {
      finish(command_result(task_.site->secrets, process));
    });
  }

  void post() {
    HttpRequest request;
    try {
      request = http_request(task_.site->secrets, task_.tool, task_.invocation);
    } catch (const Error& error) {
      finish({.ending = ToolResult::Ending::unsent, .output = error.what()});
      return;
    }
    task_.pending = http_.send(std::move(request), [this](const HttpResponse& response) {
      finish(http_result(task_.site->secrets, response));
    });
  }

  void call_server() {
    if (!task_.connection) {
      finish({.ending = ToolResult::Ending::unsent,
              .output = "the agent has no MCP server named " + task_.tool.server});
      return;
    }
    task_.pending = call_mcp_tool(task_.connection, task_.tool, task_.invocation,
                                  [this](ToolResult result) { finish(std::move(result)); });
  }

  // The callback may destroy this object.
  void finish(ToolResult result) {
    task_.lock = {};
    std::exchange(done_, {})(std::move(result));
  }

  Task task_;
  HttpClient& http_;
  std::function<void(ToolResult)> done_;
};

// Finds out what became of an attempt, once it can do no more.
class Investigation {
 public:
  Investigation(Task task, std::function<void(Finding)> done)
      : task_(std::move(task)), done_(std::move(done)) {
    // The attempt may be from another machine's clock, so trust it for no more than one timeout.
    const Milliseconds timeout = task_.tool.timeout;
    const Invocation& invocation = task_.invocation;
    const Milliseconds latest_start = invocation.contested_at + deadline_slack;
    contested_ = wall_clock() - latest_start < timeout;
    const Milliseconds elapsed =
        wall_clock() -
        (contested_ ? std::max(invocation.started_at, latest_start) : invocation.started_at);
    deadline_ = Clock::now() +
                std::chrono::milliseconds(timeout - std::clamp<Milliseconds>(elapsed, 0, timeout));
    lock_after(task_, back_off * task_.invocation.losses, [this] { await_server(); });
  }

 private:
  // Until the attempt's timeout has passed.
  [[nodiscard]] Milliseconds time_left() const {
    return std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
  }

  void warn_of_wait(std::string_view why) {
    if (!std::exchange(warned_, true)) {
      log_warning(fmt::format("waiting up to {} for call {} of {}: {}",
                              format_duration(time_left()), task_.invocation.call, task_.tool.name,
                              why));
    }
  }

  // A server that we are still talking to has answered all that it was sent. Any other may be at
  // work on the call for as long as its supervisor holds the lock.
  void await_server() {
    const std::string& session = task_.invocation.session;
    if (task_.tool.kind == ToolKind::mcp &&
        !(task_.connection && task_.connection->serves(session)) &&
        is_locked(task_.site->lock_file, server_lock(session, task_.tool.server))) {
      if (++looks_ == looks_before_warning) {
        log_warning(fmt::format("waiting for call {} of {}: its server is still running",
                                task_.invocation.call, task_.tool.name));
      }
      task_.pending = task_.loop->after(poll_interval, [this] { await_server(); });
    } else {
      await_strays();
    }
  }

  // A process shows no environment while it execs, so it takes two looks in a row to be sure.
  void await_strays() {
    const IsMarker of_call = std::bind_front(std::equal_to(), call_marker(task_.invocation));
    const IsMarker of_server = orphaned_server(task_.site->lock_file);
    // Unlike a command, a server would not end of itself.
    const bool server_left = task_.tool.kind == ToolKind::mcp && has_strays(of_server);
    const bool quiet = !server_left && !has_strays(of_call);
    if (std::exchange(was_quiet_, quiet) && quiet) {
      check();
      return;
    }
    if (server_left) {
      kill_strays(of_server);
    } else if (!quiet && time_left() > 0) {
      warn_of_wait("its processes are still running");
    } else if (!quiet) {
      kill_strays(of_call);
    }
    task_.pending = task_.loop->after(poll_interval, [this] { await_strays(); });
  }

  void check() {
    const Tool& tool = task_.tool;
    if (tool.check.words.empty()) {
      finish({.verdict = Finding::Verdict::cannot_tell});
      return;
    }
    // Judged before the check starts: the request could land between its look and its exit.
    const bool remote = tool.kind == ToolKind::http ||
                        (task_.connection && !task_.connection->server().url.empty());
    const bool may_yet_land = (remote || contested_) && time_left() > 0;
    start_process(task_, command_request(*task_.site, tool, tool.check, task_.invocation),
                  [this, may_yet_land](const ProcessResult& process) {
                    judge(check_finding(task_.site->secrets, process), may_yet_land);
                  });
  }

  void judge(Finding finding, bool may_yet_land) {
    if (finding.verdict != Finding::Verdict::not_happened || !may_yet_land) {
      finish(std::move(finding));
      return;
    }
    if (time_left() > 0) {
      warn_of_wait("its check finds nothing, but the earlier attempt may still be at work");
    }
    lock_after(task_, time_left(), [this] { check(); });
  }

  // The callback may destroy this object.
  void finish(Finding finding) {
    task_.lock = {};
    std::exchange(done_, {})(std::move(finding));
  }

  Task task_;
  std::function<void(Finding)> done_;
  Clock::time_point deadline_;
  bool contested_ = false;
  int looks_ = 0;
  bool was_quiet_ = false;
  bool warned_ = false;
};

// The file that names a server's command is as much the agent's own as the agent file.
std::shared_ptr<const ToolSite> guarded(ToolSite site) {
  for (const McpServer& server : site.servers) {
    site.read_only.push_back(server.source);
  }
  return std::make_shared<const ToolSite>(std::move(site));
}

class LocalTools final : public ToolRunner {
 public:
  LocalTools(EventLoop& loop, HttpClient& http, ToolSite site)
      : loop_(loop), http_(http), site_(guarded(std::move(site))) {}
  LocalTools(const LocalTools&) = delete;
  LocalTools& operator=(const LocalTools&) = delete;

  // All are asked first, so that they end side by side.
  ~LocalTools() override {
    for (const auto& [name, connection] : connections_) {
      connection->close();
    }
  }

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override {
    return std::make_shared<Attempt>(task_for(tool, invocation), http_, std::move(done));
  }

  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override {
    return std::make_shared<Investigation>(task_for(tool, invocation), std::move(done));
  }

  Handle list(const McpServer& server, std::function<void(Listing)> done) override {
    return list_mcp_tools(connection_to(server), std::move(done));
  }

 private:
  std::shared_ptr<McpConnection> connection_to(const McpServer& server) {
    std::shared_ptr<McpConnection>& connection = connections_[server.name];
    if (!connection) {
      connection = std::make_shared<McpConnection>(McpSite{&loop_, &http_, site_, server});
    }
    return connection;
  }

  Task task_for(const Tool& tool, const Invocation& invocation) {
    Task task{.loop = &loop_, .site = site_, .tool = tool, .invocation = invocation};
    const auto server = std::ranges::find(site_->servers, tool.server, &McpServer::name);
    if (tool.kind == ToolKind::mcp && server != site_->servers.end()) {
      task.connection = connection_to(*server);
      task.tool.env = server->secrets;  // For its check.
    }
    return task;
  }

  EventLoop& loop_;
  HttpClient& http_;
  std::shared_ptr<const ToolSite> site_;
  std::map<std::string, std::shared_ptr<McpConnection>> connections_;
};

}  // namespace

std::unique_ptr<ToolRunner> local_tools(EventLoop& loop, HttpClient& http, ToolSite site) {
  return std::make_unique<LocalTools>(loop, http, std::move(site));
}

}  // namespace perdure
