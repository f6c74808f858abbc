#pragma once

// The calls of tools that a client carries out itself. For the loop's thread only.

#include <map>
#include <memory>

#include <boost/describe/enum.hpp>

#include "runtime/service/types/requester.hpp"
#include "support/json.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

BOOST_DEFINE_ENUM_CLASS(FunctionOutcome, succeeded, failed, not_happened, unknown)

// Hands the calls of function tools to the client that attends their session. Such a session runs
// only while that client's stream is open, so to it the client's death is a crash like any other.
class ClientToolBridge final : public ToolRunner {
 public:
  explicit ClientToolBridge(EventLoop& loop) : loop_(&loop) {}

  using Send = std::function<void(const char* event, const Json& data)>;
  [[nodiscard]] Handle attend(const std::string& session, Send send);

  // False if nothing waits for that ticket any more, or if it is another user's. A check's verdict
  // settles a call, so it counts as unknown unless its sender may approve.
  [[nodiscard]] bool report(const Requester& who, const std::string& ticket,
                            FunctionOutcome outcome, std::string output);

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override;
  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override;
  Handle review(const Tool& tool, const Invocation& invocation,
                const std::function<void(std::string)>& done) override;
  Handle list(const McpServer&, std::function<void(Listing)>) override { return {}; }

 private:
  using Done = std::function<void(FunctionOutcome outcome, std::string output)>;

  struct Ticket {
    std::string user;
    bool is_check = false;
    Done done;
  };

  Handle dispatch(const char* kind, const Tool& tool, const Invocation& invocation,
                  Milliseconds settling, Done done);

  EventLoop* loop_;
  std::map<std::string, std::shared_ptr<Send>> streams_;
  std::map<std::string, Ticket> tickets_;
};

}  // namespace perdure
