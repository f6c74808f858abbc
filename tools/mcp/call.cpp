#include "tools/mcp/call.hpp"

#include <utility>

#include <fmt/core.h>

#include "tools/mcp/headers.hpp"
#include "tools/mcp/result.hpp"

namespace perdure {
namespace {

using Ending = ToolResult::Ending;

constexpr int max_rounds = 10;

// A modern server that wants more from us ends the request, and takes up the call again in another.
// `done` may destroy this object.
class McpCall {
 public:
  McpCall(std::shared_ptr<McpConnection> connection, const Tool& tool, const Invocation& invocation,
          std::function<void(ToolResult)> done)
      : connection_(std::move(connection)),
        tool_(tool),
        session_(invocation.session),
        done_(std::move(done)) {
    const Json arguments = parse_stored_json(invocation.arguments);
    first_ = {
        .method = "tools/call",
        .params = Json::Object{{"name", tool.remote_name}, {"arguments", arguments}},
        .headers = call_headers(tool.remote_name, parse_stored_json(tool.parameters), arguments),
        .harmless = tool.effect == Effect::none};
    send(first_);
  }

 private:
  void send(McpRequest request) {
    const Milliseconds spent = rounds_++ == 0 ? 0 : wall_clock() - began_;
    pending_ = connection_->send(std::move(request), session_,
                                 std::max<Milliseconds>(tool_.timeout - spent, 1),
                                 [this](const McpReply& reply) { take(reply); });
  }

  void take(const McpReply& reply) {
    const std::string& type = reply.value["resultType"].text();
    if (reply.ending == McpReply::Ending::refused) {
      fail(Ending::failed, reply.problem);
    } else if (reply.ending != McpReply::Ending::answered) {
      // An earlier round may have done a part.
      const bool unsent = reply.ending == McpReply::Ending::unsent && rounds_ == 1;
      fail(unsent ? unbegun(reply.shortage) : Ending::lost, reply.problem);
    } else if (type == "input_required") {
      supply(reply.value);
    } else if (type.empty() || type == "complete") {
      finish(mcp_result(connection_->secrets(), tool_, reply.value));
    } else {
      fail(Ending::lost, fmt::format("its result is of the unknown type '{}'", type));
    }
  }

  void supply(const Json& result) {
    if (rounds_ == max_rounds) {
      fail(Ending::lost, fmt::format("it asked for more input {} times", max_rounds));
      return;
    }
    Json::Object responses;
    for (const auto& [name, wanted] : result["inputRequests"].members()) {
      std::optional<Json> response = result_for(wanted, first_.harmless);
      if (!response) {
        fail(Ending::failed,
             fmt::format("it needs {}, which Perdure does not offer", wanted["method"].text()));
        return;
      }
      responses.push_back({name, std::move(*response)});
    }
    McpRequest request = first_;
    if (!responses.empty()) {
      request.params.set("inputResponses", std::move(responses));
    }
    if (const Json* state = result.find("requestState")) {
      request.params.set("requestState", *state);
    }
    send(std::move(request));
  }

  void fail(Ending ending, const std::string& problem) {
    finish({.ending = ending,
            .output = fmt::format("MCP server {}: {}", tool_.server,
                                  redact(connection_->secrets(), problem))});
  }

  void finish(ToolResult result) { std::exchange(done_, {})(std::move(result)); }

  std::shared_ptr<McpConnection> connection_;
  Tool tool_;
  std::string session_;
  std::function<void(ToolResult)> done_;
  McpRequest first_;
  Milliseconds began_ = wall_clock();
  int rounds_ = 0;
  Handle pending_;
};

}  // namespace

Handle call_mcp_tool(std::shared_ptr<McpConnection> connection, const Tool& tool,
                     const Invocation& invocation, std::function<void(ToolResult)> done) {
  return std::make_shared<McpCall>(std::move(connection), tool, invocation, std::move(done));
}

}  // namespace perdure
