#pragma once

#include <map>
#include <memory>

#include "runtime/server/http/exchange.hpp"
#include "support/json.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// Hands the calls of function tools to the client that attends their session. Such a session runs
// only while that client's stream is open, so to it the client's death is a crash like any other.
class ClientToolBridge final : public ToolRunner {
 public:
  explicit ClientToolBridge(EventLoop& loop) : loop_(&loop) {}

  [[nodiscard]] Handle attend(const std::string& session, Reply& stream);

  // False if nothing waits for that ticket any more.
  [[nodiscard]] bool report(const std::string& ticket, const std::string& outcome,
                            std::string output);

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override;
  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override;
  Handle list(const McpServer&, std::function<void(Listing)>) override { return {}; }

 private:
  using Done = std::function<void(const std::string& outcome, std::string output)>;

  Handle dispatch(const char* kind, const Tool& tool, const Invocation& invocation,
                  Milliseconds settling, Done done);

  EventLoop* loop_;
  std::map<std::string, Reply*> streams_;
  std::map<std::string, Done> tickets_;
};

}  // namespace perdure
