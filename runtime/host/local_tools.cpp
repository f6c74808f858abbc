#include "runtime/host/local_tools.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "support/log.hpp"
#include "support/os/files.hpp"
#include "support/os/lock.hpp"
#include "support/os/process.hpp"
#include "support/os/shortage.hpp"
#include "tools/builtin/builtin.hpp"
#include "tools/external_tool.hpp"
#include "tools/mcp/call.hpp"
#include "tools/mcp/catalog.hpp"
#include "tools/mcp/connection.hpp"
#include "tools/mcp/transport.hpp"
#include "tools/strays.hpp"
#include "tools/workspace.hpp"

namespace perdure {
namespace {

// What it points to outlives it.
struct LocalCall {
  EventLoop* loop = nullptr;
  Pool* pool = nullptr;
  HttpClient* http = nullptr;
  std::shared_ptr<const ToolSite> site;
  Tool tool;
  Invocation invocation;
  std::shared_ptr<McpConnection> connection;  // For an MCP tool, if the site has its server.
  HeldMcpCalls* held = nullptr;
};

// How often to look at a lock or a process that something waits for.
constexpr Milliseconds look_interval = 20;

using Ending = ToolResult::Ending;

// Whoever holds this may act for the call: this process, a job on its pool, or the supervisor of an
// attempt. Empty if another has it. Throws a Shortage unless there are descriptors to act with.
Descriptor try_call_lock(const LocalCall& call) {
  if (!has_spare_descriptors()) {
    throw_system_failure("cannot start the call", EMFILE);
  }
  return try_sharded_lock(call.site->lock_file, "call:" + call.invocation.call);
}

// Any complaint may be of a write that was refused, so only a silent success counts. A script may
// have joined its errors to its output, and a pipe may have dropped its status.
bool may_have_needed_to_write(const ProcessResult& process) {
  constexpr auto refusals =
      std::to_array<std::string_view>({"ead-only file system", "EROFS", "readonly database"});
  const auto is_printed = [&](std::string_view words) {
    return process.output.bytes.find(words) != std::string::npos;
  };
  return process.ending == ProcessResult::Ending::exited &&
         (process.status != 0 || !process.errors.bytes.empty() ||
          std::ranges::any_of(refusals, is_printed));
}

// One run of a tool.
class Attempt {
 public:
  Attempt(LocalCall call, std::function<void(ToolResult)> done)
      : call_(std::move(call)), done_(std::move(done)) {
    begin_after(0);
  }

 private:
  // A step that throws has not set the tool going.
  void guarded(const std::function<void()>& step) {
    try {
      step();
    } catch (const Shortage& error) {
      finish({.ending = Ending::postponed, .output = error.what()});
    } catch (const std::exception& error) {
      finish({.ending = Ending::unsent, .output = error.what()});
    }
  }

  void begin_after(Milliseconds delay) {
    pending_ = call_.loop->after(delay, [this] {
      guarded([this] {
        lock_ = try_call_lock(call_);
        if (lock_) {
          begin();
        } else {
          begin_after(look_interval);
        }
      });
    });
  }

  void begin() {
    const ToolSite& site = *call_.site;
    const Invocation& invocation = call_.invocation;
    Tool& tool = call_.tool;
    PERDURE_CHECK(tool.kind != ToolKind::runtime);
    if (const Milliseconds left = invocation.deadline - wall_clock();
        invocation.deadline > 0 && left + deadline_slack < tool.timeout) {
      tool.timeout = left;
    }
    if (invocation.may_begin && (!invocation.may_begin() || tool.timeout <= 0)) {
      throw Error(Error::Kind::failed, "its time had passed before it could begin");
    }
    if (tool.kind == ToolKind::http) {
      pending_ = call_.http->send(http_request(site.secrets, tool, invocation),
                                  [this](const HttpResponse& response) {
                                    finish(http_result(call_.site->secrets, response));
                                  });
    } else if (tool.kind == ToolKind::mcp) {
      call_server();
    } else if (may_read_source(tool) && !site.source.empty()) {
      read_source();
    } else if (tool.kind == ToolKind::command) {
      run_program(command_request(site, tool, tool.command, invocation));
    } else if (tool.name == "shell") {
      run_shell();
    } else {
      use_files();
    }
  }

  // A sandbox is built from a walk through the whole workspace.
  void run_shell() {
    pending_ = call_.pool->run(
        [site = call_.site, tool = call_.tool, invocation = call_.invocation] {
          return shell_request(*site, tool, invocation);
        },
        [this](std::future<ProcessRequest> request) {
          guarded([&] { run_program(request.get()); });
        });
  }

  void read_source() {
    pending_ = call_.pool->run([site = call_.site] { return source_view_words(*site); },
                               [this](std::future<std::vector<std::string>> view) {
                                 guarded([&] { run_behind(view.get()); });
                               });
  }

  void run_behind(const std::vector<std::string>& view) {
    ProcessRequest request =
        command_request(*call_.site, call_.tool, call_.tool.command, call_.invocation);
    if (!view.empty()) {
      is_read_only_ = true;
      request.directory = "/";
      if (std::string& program = request.words[0]; program.find('/') == std::string::npos) {
        program = find_on_path(program).value_or("");
      }
      request.words.insert(request.words.begin(), view.begin(), view.end());
    }
    run_program(std::move(request));
  }

  void run_program(ProcessRequest request) {
    request.deadline = call_.invocation.deadline;
    request.lock = std::move(lock_);
    pending_ = run_process(*call_.loop, std::move(request), [this](const ProcessResult& process) {
      finish(is_read_only_ && may_have_needed_to_write(process)
                 ? ToolResult{.ending = Ending::unsent}
                 : command_result(call_.site->secrets, process));
    });
  }

  void call_server() {
    if (!call_.connection) {
      throw bad_input("the agent has no MCP server named " + call_.tool.server);
    }
    pending_ = call_mcp_tool(call_.connection, *call_.held, call_.tool, call_.invocation,
                             [this](ToolResult result) { finish(std::move(result)); });
  }

  // The job holds the call's lock, so whoever comes after a dropped attempt waits for its end. One
  // that has waited for a thread beyond its deadline may no longer act.
  void use_files() {
    auto job = [site = call_.site, name = call_.tool.name, arguments = call_.invocation.arguments,
                deadline = call_.invocation.deadline, lock = std::move(lock_)]() -> ToolResult {
      if (deadline > 0 && wall_clock() >= deadline) {
        return {.ending = Ending::postponed, .output = "no thread was free in time"};
      }
      return run_file_tool(*site, name, parse_stored_json(arguments));
    };
    pending_ = call_.pool->run(std::move(job), [this](std::future<ToolResult> outcome) {
      ToolResult result{.ending = Ending::lost};
      try {
        result = outcome.get();
      } catch (const std::exception& error) {
        result.output = error.what();
      }
      finish(std::move(result));
    });
  }

  // The callback may destroy this object.
  void finish(ToolResult result) {
    lock_ = {};
    std::exchange(done_, {})(std::move(result));
  }

  LocalCall call_;
  std::function<void(ToolResult)> done_;
  Descriptor lock_;
  Handle pending_;
  bool is_read_only_ = false;
};

using Clock = std::chrono::steady_clock;

constexpr Milliseconds back_off = 250;
// A server that is asked to end takes two seconds at most.
constexpr int looks_before_warning = 125;

enum class Strays { none, killed, running };

// Unlike a command, a server would not end of itself, so it is killed at once.
Strays look_for_strays(const std::string& marker, const IsMarker& of_server, bool time_is_up) {
  if (of_server && has_strays(of_server)) {
    kill_strays(of_server);
    return Strays::killed;
  }
  const IsMarker of_call = std::bind_front(std::equal_to(), marker);
  if (!has_strays(of_call)) {
    return Strays::none;
  }
  if (time_is_up) {
    kill_strays(of_call);
  }
  return time_is_up ? Strays::killed : Strays::running;
}

// Finds out what became of an attempt, once it can do no more.
class Investigation {
 public:
  Investigation(LocalCall call, std::function<void(Finding)> done)
      : call_(std::move(call)), done_(std::move(done)) {
    // The attempt may be from another machine's clock, so trust it for no more than one timeout.
    const Milliseconds timeout = call_.tool.timeout;
    const Invocation& invocation = call_.invocation;
    const Milliseconds latest_start = invocation.contested_at + deadline_slack;
    contested_ = wall_clock() - latest_start < timeout;
    const Milliseconds elapsed =
        wall_clock() -
        (contested_ ? std::max(invocation.started_at, latest_start) : invocation.started_at);
    deadline_ = Clock::now() +
                std::chrono::milliseconds(timeout - std::clamp<Milliseconds>(elapsed, 0, timeout));
    after(back_off * invocation.losses, &Investigation::await_server);
  }

 private:
  using Step = void (Investigation::*)();

  // Takes the step once this holds the call's lock.
  void after(Milliseconds delay, Step step) {
    pending_ = call_.loop->after(delay, [this, step] {
      guarded(step, [&] {
        if (!lock_) {
          lock_ = try_call_lock(call_);
        }
        if (lock_) {
          (this->*step)();
        } else {
          after(look_interval, step);
        }
      });
    });
  }

  // A shortage only delays the step. After any other failure nothing can be known.
  void guarded(Step step, const std::function<void()>& work) {
    try {
      work();
    } catch (const Shortage&) {
      after(shortage_pause, step);
    } catch (const std::exception& error) {
      finish({.verdict = Finding::Verdict::cannot_tell, .output = error.what()});
    }
  }

  // Until the attempt's timeout has passed.
  [[nodiscard]] Milliseconds time_left() const {
    return std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now()).count();
  }

  void warn_of_wait(std::string_view why) {
    if (!std::exchange(warned_, true)) {
      log_warning(fmt::format("waiting up to {} for call {} of {}: {}",
                              format_duration(time_left()), call_.invocation.call, call_.tool.name,
                              why));
    }
  }

  // A server that we are still talking to has answered all that it was sent. Any other may be at
  // work on the call for as long as its supervisor holds the lock.
  void await_server() {
    const std::string& session = call_.invocation.session;
    if (call_.tool.kind == ToolKind::mcp &&
        !(call_.connection && call_.connection->serves(session)) &&
        is_locked(call_.site->lock_file, server_lock(session, call_.tool.server))) {
      if (++looks_ == looks_before_warning) {
        log_warning(fmt::format("waiting for call {} of {}: its server is still running",
                                call_.invocation.call, call_.tool.name));
      }
      after(look_interval, &Investigation::await_server);
    } else {
      await_strays();
    }
  }

  void await_strays() {
    const bool has_server = call_.tool.kind == ToolKind::mcp;
    pending_ = call_.pool->run(
        std::bind_front(look_for_strays, call_marker(call_.invocation),
                        has_server ? orphaned_server(call_.site->lock_file) : nullptr,
                        time_left() <= 0),
        [this](std::future<Strays> found) {
          guarded(&Investigation::await_strays, [&] { weigh(found.get()); });
        });
  }

  // A process shows no environment while it execs, so it takes two looks in a row to be sure.
  void weigh(Strays strays) {
    const bool was_quiet = was_quiet_;
    was_quiet_ = strays == Strays::none;
    if (was_quiet && was_quiet_) {
      after(0, &Investigation::check);
      return;
    }
    if (strays == Strays::running && time_left() > 0) {
      warn_of_wait("its processes are still running");
    }
    after(look_interval, &Investigation::await_strays);
  }

  void check() {
    const Tool& tool = call_.tool;
    if (tool.check.words.empty()) {
      finish({.verdict = Finding::Verdict::cannot_tell});
      return;
    }
    // Judged before the check starts: the request could land between its look and its exit.
    const bool remote = tool.kind == ToolKind::http ||
                        (call_.connection && !call_.connection->server().url.empty());
    const bool may_yet_land = (remote || contested_) && time_left() > 0;
    ProcessRequest request = command_request(*call_.site, tool, tool.check, call_.invocation);
    request.lock = std::move(lock_);
    pending_ = run_process(
        *call_.loop, std::move(request),
        [this, may_yet_land](const ProcessResult& process) { judge(process, may_yet_land); });
  }

  void judge(const ProcessResult& process, bool may_yet_land) {
    if (process.shortage) {
      after(shortage_pause, &Investigation::check);
      return;
    }
    Finding finding = check_finding(call_.site->secrets, process);
    if (finding.verdict != Finding::Verdict::not_happened || !may_yet_land) {
      finish(std::move(finding));
      return;
    }
    if (time_left() > 0) {
      warn_of_wait("its check finds nothing, but the earlier attempt may still be at work");
    }
    after(time_left(), &Investigation::check);
  }

  // From a round of its own, so that no step mistakes the callback's exception for its own.
  void finish(Finding finding) {
    lock_ = {};
    pending_ = call_.loop->after(
        0, [this, finding = std::move(finding)] { std::exchange(done_, {})(finding); });
  }

  LocalCall call_;
  std::function<void(Finding)> done_;
  Clock::time_point deadline_;
  bool contested_ = false;
  int looks_ = 0;
  bool was_quiet_ = false;
  bool warned_ = false;
  Descriptor lock_;
  Handle pending_;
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
  LocalTools(EventLoop& loop, Pool& pool, HttpClient& http, ToolSite site)
      : loop_(loop), pool_(pool), http_(http), site_(guarded(std::move(site))) {}

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override {
    return std::make_shared<Attempt>(call_of(tool, invocation), std::move(done));
  }

  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override {
    return std::make_shared<Investigation>(call_of(tool, invocation), std::move(done));
  }

  Handle list(const McpServer& server, std::function<void(Listing)> done) override {
    return list_mcp_tools(connection_to(server), std::move(done));
  }

 private:
  std::shared_ptr<McpConnection> connection_to(const McpServer& server) {
    std::shared_ptr<McpConnection>& connection = connections_[server.name];
    if (!connection) {
      connection = std::make_shared<McpConnection>(McpSite{&loop_, &pool_, &http_, site_, server});
    }
    return connection;
  }

  LocalCall call_of(const Tool& tool, const Invocation& invocation) {
    LocalCall call{&loop_, &pool_, &http_, site_, tool, invocation};
    const auto server = std::ranges::find(site_->servers, tool.server, &McpServer::name);
    if (tool.kind == ToolKind::mcp && server != site_->servers.end()) {
      call.connection = connection_to(*server);
      call.held = &held_;
      call.tool.env = server->secrets;  // For its check.
    }
    return call;
  }

  EventLoop& loop_;
  Pool& pool_;
  HttpClient& http_;
  std::shared_ptr<const ToolSite> site_;
  std::map<std::string, std::shared_ptr<McpConnection>> connections_;
  HeldMcpCalls held_;
};

}  // namespace

std::unique_ptr<ToolRunner> local_tools(EventLoop& loop, Pool& pool, HttpClient& http,
                                        ToolSite site) {
  return std::make_unique<LocalTools>(loop, pool, http, std::move(site));
}

Listing list_tools(EventLoop& loop, Pool& pool, HttpClient& http, ToolSite site) {
  const Descriptor locks = temporary_file(std::filesystem::temp_directory_path());
  site.lock_file = fmt::format("/proc/self/fd/{}", locks.get());
  const McpServer server = site.servers.at(0);
  LocalTools tools(loop, pool, http, std::move(site));
  return await<Listing>(loop, [&](const auto& done) { return tools.list(server, done); });
}

}  // namespace perdure
