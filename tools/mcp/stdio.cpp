#include <filesystem>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/os/lock.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"
#include "tools/external_tool.hpp"
#include "tools/mcp/transport.hpp"

namespace perdure {
namespace {

using Ending = McpReply::Ending;

constexpr const char* marker_variable = "PERDURE_MCP_SERVER";
constexpr std::size_t kept_error_bytes = std::size_t{64} << 10U;
constexpr std::size_t shown_error_bytes = 1000;

// By the file's identity: in a container, the same path is another store.
std::string store_mark(const std::string& lock_file) {
  struct stat file{};
  stat(lock_file.c_str(), &file);
  return fmt::format("{}-{}-", file.st_dev, file.st_ino);
}

// Each process has a marker in its environment, and its supervisor holds the lock of that name. We
// share the supervisor's descriptor, so a lock that we add to it later outlives us too.
class StdioTransport final : public McpTransport {
 public:
  explicit StdioTransport(const McpSite& site) : McpTransport(site) {
    process_ = start_service(
        *site.loop, process_request(filled_in(site)),
        [this](std::string_view bytes) { take_output(bytes); },
        [this](std::string_view bytes) { take_errors(bytes); },
        [this](const ProcessResult& result) { end(result); });
  }

  void close() override {
    if (state() == State::open) {
      enter(State::closing);
      lock_ = {};
      process_->stop();
    }
  }

  bool claim(const std::string& session) override {
    if (session_ != session && lock_ &&
        !make_exclusive(lock_, server_lock(session, site().server.name))) {
      return false;
    }
    session_ = session;
    return true;
  }

  [[nodiscard]] bool serves(const std::string& session) const override {
    return state() == State::open && !gave_up_ && session_ == session;
  }

  [[nodiscard]] std::string error_output() const override {
    // Redacted before it is cut, or half of a secret could be left.
    const std::string text = redact_cut(site().tools->secrets, errors_);
    const std::string_view end = trim(tail(text, shown_error_bytes));
    return end.empty() ? "" : fmt::format("; its standard error ends:\n{}", to_utf8(end));
  }

 private:
  ProcessRequest process_request(const McpServer& server) {
    const ToolSite& tools = *site().tools;
    if (server.command.words.empty()) {
      throw bad_input("it has no command");
    }
    Environment variables = basic_environment();
    for (const auto& [name, value] : server.env) {
      variables[name] = value;
    }
    ProcessRequest request{.words = server.command.words,
                           .directory = std::filesystem::path(tools.workspace) / server.cwd};
    if (std::string& program = request.words.front();
        variables.contains("PATH") && program.find('/') == std::string::npos) {
      program = find_on_path(program, variables["PATH"].c_str()).value_or(program);
    }
    if (!tools.lock_file.empty()) {
      const std::string name = random_name(16);
      lock_ = try_exclusive_lock(tools.lock_file, name);
      request.lock = Descriptor(fcntl(lock_.get(), F_DUPFD_CLOEXEC, 0));
      if (!request.lock) {
        throw_system_failure("cannot lock " + tools.lock_file);
      }
      variables[marker_variable] = store_mark(tools.lock_file) + name;
    }
    request.environment = entries_of(variables);
    return request;
  }

  Handle transmit(std::int64_t id, const McpRequest& request) override {
    const bool taken = write(message_for(request, id, revision()));
    if (taken && is_notification(request)) {
      settle(id, {});
    } else if (!taken && state() == State::closed) {
      settle(id, ending_);
    } else if (!taken) {
      // It is settled when the process has ended, and can say why.
      untaken_.push_back(id);
      close();
    }
    return nullptr;
  }

  bool write(const Json& message) { return process_->write(serialize(message) + "\n"); }

  void tell(const Json& message) override { write(message); }

  // A server need not heed the notification, and may be stuck for good. Only its end is sure, and
  // that waits for the calls that run beside this one.
  void cancel(std::int64_t id) override {
    tell(message_for(cancellation_of(id), 0, revision()));
    gave_up_ = true;
  }

  void on_idle() override {
    if (gave_up_) {
      close();
    }
  }

  void take_output(std::string_view bytes) {
    while (!bytes.empty() && !overflowed_) {
      const std::string_view piece = bytes.substr(0, bytes.find('\n'));
      if (line_.size() + piece.size() > max_output_bytes) {
        overflowed_ = true;
        line_ = std::string();
        close();
        return;
      }
      line_ += piece;
      if (piece.size() == bytes.size()) {
        return;
      }
      bytes.remove_prefix(piece.size() + 1);
      take_line();
    }
  }

  void take_line() {
    const std::string line = std::exchange(line_, {});
    if (!trim(line).empty() && !receive(line)) {
      log("skipped a line that is no message", line);
    }
  }

  // Whole lines are logged, so that no secret is split.
  void take_errors(std::string_view bytes) {
    const std::size_t unlogged = errors_.rfind('\n') + 1;
    errors_ += bytes;
    if (const std::size_t last = errors_.rfind('\n');
        last != std::string::npos && last > unlogged) {
      log("standard error", std::string_view(errors_).substr(unlogged, last - unlogged));
    }
    errors_.erase(0, errors_.size() - std::min(errors_.size(), kept_error_bytes));
  }

  void log(std::string_view what, std::string_view text) const {
    log_debug(fmt::format("MCP server {}: {}: {}", site().server.name, what,
                          head(redact(site().tools->secrets, text), kept_error_bytes)));
  }

  void end(const ProcessResult& result) {
    take_line();
    enter(State::closed);
    lock_ = {};
    if (result.ending == ProcessResult::Ending::cut_off) {
      clearing_ = kill_orphaned_servers(site(), [] {});  // Its supervisor may have been killed.
    }
    if (result.ending == ProcessResult::Ending::unstarted) {
      ending_ = {.ending = Ending::unsent, .problem = result.problem, .shortage = result.shortage};
      settle_all(ending_);
      return;
    }
    std::string problem = result.ending == ProcessResult::Ending::exited
                              ? fmt::format("it exited with status {}", result.status)
                              : "it ended: " + result.problem;
    if (overflowed_) {
      problem = fmt::format("it wrote a line of over {} bytes", max_output_bytes);
    }
    ending_ = {.ending = Ending::stale, .problem = problem + error_output()};
    for (const std::int64_t id : untaken_) {
      settle(id, ending_);
    }
    settle_all({.ending = Ending::lost, .problem = ending_.problem});
  }

  Descriptor lock_;
  std::string session_;
  std::string line_;
  std::string errors_;  // The end of standard error.
  std::vector<std::int64_t> untaken_;
  McpReply ending_;  // For a request that comes too late.
  bool gave_up_ = false;
  bool overflowed_ = false;
  std::unique_ptr<Service> process_;
  Handle clearing_;
};

}  // namespace

std::shared_ptr<McpTransport> stdio_transport(const McpSite& site) {
  return std::make_shared<StdioTransport>(site);
}

std::string server_lock(const std::string& session, const std::string& server) {
  return fmt::format("server:{}:{}", session, server);
}

// A search that fails leaves them to the next one.
Handle kill_orphaned_servers(const McpSite& site, std::function<void()> done) {
  return site.pool->run(
      [lock_file = site.tools->lock_file] {
        if (!lock_file.empty()) {
          kill_strays(orphaned_server(lock_file));
        }
      },
      [done = std::move(done)](std::future<void>) { done(); });
}

IsMarker orphaned_server(const std::string& lock_file) {
  return [lock_file, start = fmt::format("{}={}", marker_variable, store_mark(lock_file))](
             const std::string& entry) {
    return entry.starts_with(start) && !is_locked(lock_file, entry.substr(start.size()));
  };
}

}  // namespace perdure
