#pragma once

// The calls of tools that a client carries out itself. For the loop's thread only.

#include <map>
#include <memory>
#include <optional>

#include <boost/describe/enum.hpp>

#include "runtime/service/types/requester.hpp"
#include "support/json.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

BOOST_DEFINE_ENUM_CLASS(FunctionOutcome, succeeded, failed, not_happened, unknown)

// Hands the calls of function tools to the client that attends their session's root. Such a session
// runs only while it has one, so to it the client's death is a crash like any other.
class ClientToolBridge final : public ToolRunner {
 public:
  explicit ClientToolBridge(EventLoop& loop) : loop_(&loop) {}

  using Send = std::function<void(const char* event, const Json& data)>;

  // It takes the place of an earlier client. `user` is that of the client's token, if it has one.
  [[nodiscard]] Handle attend(const std::string& session, const std::string& user, Send send);

  struct Order {
    std::string session;
    std::string call;
  };

  // Nothing if no call waits for that ticket any more, or if it was sent to another user.
  [[nodiscard]] std::optional<Order> order_of(const Requester& who,
                                              const std::string& ticket) const;

  // False where that gives nothing. A check's verdict settles a call, so it counts as unknown
  // unless its sender may approve.
  [[nodiscard]] bool report(const Requester& who, const std::string& ticket,
                            FunctionOutcome outcome, std::string output, const Usage& usage);

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override;
  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override;
  Handle review(const Tool& tool, const Invocation& invocation,
                const std::function<void(std::string)>& done) override;
  Handle list(const McpServer&, std::function<void(Listing)>) override { return {}; }

 private:
  using Done = std::function<void(FunctionOutcome outcome, std::string output, const Usage& usage)>;

  struct Client {
    std::string user;
    Send send;
  };

  struct Ticket {
    Order order;
    std::string user;  // The client's.
    bool is_check = false;
    Done done;
  };

  Handle dispatch(const char* kind, const Tool& tool, const Invocation& invocation,
                  Milliseconds settling, Done done);

  EventLoop* loop_;
  std::map<std::string, std::shared_ptr<Client>> clients_;  // By session.
  std::map<std::string, Ticket> tickets_;
};

}  // namespace perdure
