// One run of a tool on this machine.

#include <utility>

#include "runtime/host/local_call.hpp"
#include "runtime/host/local_tools.hpp"
#include "support/os/lock.hpp"
#include "support/os/shortage.hpp"
#include "tools/builtin/file_tools.hpp"
#include "tools/command_tool.hpp"
#include "tools/http_tool.hpp"
#include "tools/mcp/call.hpp"

namespace perdure {
namespace {

using Ending = ToolResult::Ending;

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

  void run_program(ProcessRequest request) {
    request.deadline = call_.invocation.deadline;
    request.lock = std::move(lock_);
    pending_ = run_process(*call_.loop, std::move(request), [this](const ProcessResult& process) {
      finish(command_result(call_.site->secrets, process));
    });
  }

  void call_server() {
    if (!call_.connection) {
      throw bad_input("the agent has no MCP server named " + call_.tool.server);
    }
    pending_ = call_mcp_tool(call_.connection, call_.tool, call_.invocation,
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
};

}  // namespace

Descriptor try_call_lock(const LocalCall& call) {
  if (!has_spare_descriptors()) {
    throw_system_failure("cannot start the call", EMFILE);
  }
  return try_exclusive_lock(call.site->lock_file, "call:" + call.invocation.call);
}

Handle attempt_call(LocalCall call, std::function<void(ToolResult)> done) {
  return std::make_shared<Attempt>(std::move(call), std::move(done));
}

}  // namespace perdure
