#include "runtime/host/local_tools.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/host/local_call.hpp"
#include "tools/mcp/listing.hpp"

namespace perdure {
namespace {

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
    return attempt_call(call_of(tool, invocation), std::move(done));
  }

  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override {
    return investigate_call(call_of(tool, invocation), std::move(done));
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
      call.tool.env = server->secrets;  // For its check.
    }
    return call;
  }

  EventLoop& loop_;
  Pool& pool_;
  HttpClient& http_;
  std::shared_ptr<const ToolSite> site_;
  std::map<std::string, std::shared_ptr<McpConnection>> connections_;
};

}  // namespace

std::unique_ptr<ToolRunner> local_tools(EventLoop& loop, Pool& pool, HttpClient& http,
                                        ToolSite site) {
  return std::make_unique<LocalTools>(loop, pool, http, std::move(site));
}

}  // namespace perdure
