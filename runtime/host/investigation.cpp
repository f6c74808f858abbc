// Finds out what became of an attempt on this machine, once it can do no more.

#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/core.h>

#include "runtime/host/local_call.hpp"
#include "runtime/host/local_tools.hpp"
#include "support/log.hpp"
#include "support/os/lock.hpp"
#include "support/os/shortage.hpp"
#include "tools/command_tool.hpp"
#include "tools/mcp/stdio.hpp"
#include "tools/strays.hpp"

namespace perdure {
namespace {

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

}  // namespace

Handle investigate_call(LocalCall call, std::function<void(Finding)> done) {
  return std::make_shared<Investigation>(std::move(call), std::move(done));
}

}  // namespace perdure
