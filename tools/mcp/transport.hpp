#pragma once

// Carries messages to one MCP server, over its standard streams or over HTTP. A transport is for
// the event loop's thread, and the requests under way share ownership of it.

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "support/net/http.hpp"
#include "support/os/pool.hpp"
#include "tools/mcp/wire.hpp"
#include "tools/strays.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// All that talking to one server takes.
struct McpSite {
  EventLoop* loop = nullptr;
  Pool* pool = nullptr;
  HttpClient* http = nullptr;
  std::shared_ptr<const ToolSite> tools;
  McpServer server;
};

using OnReply = std::function<void(McpReply)>;

// One process of a stdio server, or one session with a server over HTTP. It pairs replies with
// requests, and answers what the server asks. It never uses an id twice, so a late reply fits none.
class McpTransport : public std::enable_shared_from_this<McpTransport> {
 public:
  enum class State { open, closing, closed };

  McpTransport(const McpTransport&) = delete;
  McpTransport& operator=(const McpTransport&) = delete;
  virtual ~McpTransport() = default;

  // Sends it once. Dropping the handle before the reply cancels it.
  [[nodiscard]] Handle ask(const McpRequest& request, OnReply done);

  // Which revision to speak from now on; empty while `initialize` is to settle that.
  void speak(std::string_view revision) { revision_ = revision; }
  [[nodiscard]] const std::string& revision() const { return revision_; }
  [[nodiscard]] bool is_modern() const { return revision_ == modern_revision; }

  // The access token for requests from now on; empty for none.
  void present(std::string token) { token_ = std::move(token); }

  [[nodiscard]] State state() const { return state_; }
  virtual void close() = 0;

  // Makes it known, also to a later owner of the session, that this may act for `session` until it
  // is closed. False for as long as an earlier one may.
  [[nodiscard]] virtual bool claim(const std::string& session) = 0;

  // Whether it has that claim, and has given up on no request.
  [[nodiscard]] virtual bool serves(const std::string& session) const = 0;

  // What the server has said outside the protocol, for a message about its failure.
  [[nodiscard]] virtual std::string error_output() const { return {}; }

 protected:
  explicit McpTransport(McpSite site) : site_(std::move(site)) {}

  // False if `text` is no message. None of these three calls back.
  bool receive(std::string_view text);
  void settle(std::int64_t id, McpReply reply);
  void settle_all(const McpReply& reply);

  [[nodiscard]] bool is_awaited(std::int64_t id) const { return awaited_.contains(id); }
  [[nodiscard]] const McpSite& site() const { return site_; }
  [[nodiscard]] const std::string& token() const { return token_; }
  void enter(State state) { state_ = state; }

 private:
  struct Exchange;

  // Ends in `receive` or `settle`. The handle is kept until the reply has been handed over.
  [[nodiscard]] virtual Handle transmit(std::int64_t id, const McpRequest& request) = 0;

  // Sends a message whose fate does not matter.
  virtual void tell(const Json& message) = 0;

  virtual void cancel(std::int64_t id) = 0;

  // The last open request has ended.
  virtual void on_idle() {}

  void take_request(const Json& request);
  void hand_out_forms();
  void forget(std::int64_t id);

  McpSite site_;
  State state_ = State::open;
  std::string revision_;
  std::string token_;
  std::deque<Json> forms_;  // A legacy server's requests whose calls are not known yet.
  std::int64_t last_id_ = 0;
  std::map<std::int64_t, Exchange*> awaited_;
};

// The server's settings with the values of their references, and its script at its place. Throws
// bad input that names the variables which are not set.
[[nodiscard]] McpServer filled_in(const McpSite& site);

// Starts the server as a supervised process, with one message on each line of its input and output.
// Throws an Error if its settings cannot be filled in.
[[nodiscard]] std::shared_ptr<McpTransport> stdio_transport(const McpSite& site);

// The lock that is held from a process's first call for `session` until it is gone.
[[nodiscard]] std::string server_lock(const std::string& session, const std::string& server);

// Knows the processes of this store's servers whose supervisors were killed.
[[nodiscard]] IsMarker orphaned_server(const std::string& lock_file);

// Kills those, on the pool.
[[nodiscard]] Handle kill_orphaned_servers(const McpSite& site, std::function<void()> done);

// Streamable HTTP. Throws an Error if the server's settings cannot be filled in.
[[nodiscard]] std::shared_ptr<McpTransport> http_transport(const McpSite& site);

}  // namespace perdure
