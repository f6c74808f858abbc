#pragma once

// The way to one MCP server, for the event loop's thread. Requests share ownership of their
// connection. A failure is a reply, never an exception, and dropping a Handle cancels its request.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "state/definition/tool.hpp"
#include "tools/mcp/transport.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// The way to one server. It opens a transport when there is something to send and none is open.
class McpConnection : public std::enable_shared_from_this<McpConnection> {
 public:
  explicit McpConnection(McpSite site) : site_(std::move(site)) {}

  // The server takes the request at most once, and the reply is never `stale`. It is `unauthorized`
  // only if a person has to log in. The timeout starts anew after each form. `session` is that of
  // a call, and otherwise empty.
  [[nodiscard]] Handle send(McpRequest request, std::string session, Milliseconds timeout,
                            OnReply done);

  void close();

  // Whether a process of ours has run the session's calls, and has answered all that are over.
  [[nodiscard]] bool serves(const std::string& session) const;

  // Whether requests repeat some of their parameters in headers. Known once one has been answered.
  [[nodiscard]] bool mirrors_parameters() const;

  // What the server has for the model. Known once a request has been answered.
  [[nodiscard]] const std::string& instructions() const { return instructions_; }

  // For starting up, and for listing.
  [[nodiscard]] Milliseconds patience() const;

  [[nodiscard]] EventLoop& loop() const { return *site_.loop; }
  [[nodiscard]] const McpServer& server() const { return site_.server; }
  [[nodiscard]] const Secrets& secrets() const { return site_.tools->secrets; }

 private:
  class Request;

  [[nodiscard]] bool is_open() const;
  [[nodiscard]] Handle open(OnReply done);
  [[nodiscard]] bool is_token_due() const;
  [[nodiscard]] Handle renew_token(std::optional<Rejection> rejection, bool may_refresh,
                                   OnReply done);
  void prepare_transport();
  void start_transport();
  void after_handshake(const McpReply& reply);
  void end_opening(const McpReply& reply);

  McpSite site_;
  std::shared_ptr<McpTransport> transport_;
  bool is_legacy_ = false;  // As far as we know. It spares the next opening the probe.
  std::string instructions_;
  std::string token_;
  Milliseconds renew_token_at_ = 0;
  std::vector<std::weak_ptr<OnReply>> waiting_;
  Handle opening_;
  Handle deadline_;
};

}  // namespace perdure
