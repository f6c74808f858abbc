#include "tools/mcp/call.hpp"

#include <utility>

#include <fmt/core.h>

#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/mcp/wire.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

Json each_redacted(const Secrets& secrets, const Json& value) {
  if (value.is_string()) {
    return redact(secrets, value.text());
  }
  if (value.is_array()) {
    return map_to_vector(value.items(),
                         [&](const Json& item) { return each_redacted(secrets, item); });
  }
  Json::Object members;
  for (const auto& [key, inner] : value.members()) {
    members.push_back({redact(secrets, key), each_redacted(secrets, inner)});
  }
  return value.is_object() ? Json(std::move(members)) : value;
}

void add_text(std::string& output, std::string_view text) {
  if (!output.empty() && !output.ends_with('\n')) {
    output += '\n';
  }
  output += text;
}

// An image is kept as it came, whatever it turns out to be: what a model is shown is decided later.
void add_bytes(const Secrets& secrets, const Json& label, const std::string& base64, bool is_image,
               ToolResult& result) {
  constexpr std::size_t longest_label = 100;
  const std::string type = brief(redact(secrets, label.text()), longest_label);
  const std::optional<std::string> bytes = from_base64(base64);
  const std::string what = type.empty() ? "data" : type;
  if (!bytes) {
    add_remark(result.output, what + " that is not base64 was left out");
  } else if (!is_image && is_utf8(*bytes) && bytes->find('\0') == std::string::npos) {
    add_text(result.output, *bytes);
  } else if (holds_secret(secrets, *bytes) || holds_secret(secrets, base64)) {
    add_remark(result.output, what + " that holds a secret was left out");
  } else if (is_image || !image_type(*bytes).empty()) {
    result.images.push_back({type, base64});
  } else {
    add_remark(result.output, fmt::format("{} bytes of {} were left out", bytes->size(), what));
  }
}

void add_block(const Secrets& secrets, const Json& block, ToolResult& result) {
  const std::string& type = block["type"].text();
  if (type == "text") {
    add_text(result.output, block["text"].text());
  } else if (type == "image" || type == "audio") {
    add_bytes(secrets, block["mimeType"], block["data"].text(), type == "image", result);
  } else if (type == "resource") {
    const Json& resource = block["resource"];
    add_remark(result.output, "resource " + resource["uri"].text());
    if (resource["blob"].is_string()) {
      add_bytes(secrets, resource["mimeType"], resource["blob"].text(), false, result);
    } else {
      add_text(result.output, resource["text"].text());
    }
  } else if (type == "resource_link") {
    add_remark(result.output, trim(fmt::format("link {} {} {}", block["uri"].text(),
                                               block["name"].text(), block["description"].text())));
  } else {
    add_text(result.output, as_text(block));
  }
}

// The result of `tools/call` as text and images, with a note in the place of anything else.
ToolResult mcp_result(const Secrets& secrets, const Tool& tool, const Json& result) {
  const bool failed = result["isError"].is_true();
  ToolResult made{.ending = failed ? ToolResult::Ending::failed : ToolResult::Ending::succeeded};
  bool has_text = false;
  for (const Json& block : result["content"].items()) {
    add_block(secrets, block, made);
    has_text = has_text || !block["text"].text().empty();
  }
  if (const Json& structured = result["structuredContent"]; !structured.is_null()) {
    // Servers are to repeat it as text, and twice would cost twice the tokens.
    if (!has_text && made.images.empty()) {
      add_text(made.output, serialize(structured));
    }
    // The call has had its effect, so a misfit must not look like a failure that invites a retry.
    const std::optional<Json> schema = failed ? std::nullopt : parse_json(tool.output_schema);
    if (const Refusal refusal =
            schema ? validate(*schema, redacted(secrets, structured), "output", Formats::ignored)
                   : Refusal()) {
      add_remark(made.output, "this does not fit the tool's output schema: " + *refusal);
    }
  }
  made.output = redact(secrets, made.output);
  return made;
}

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

Json redacted(const Secrets& secrets, const Json& value) {
  return holds_secret(secrets, serialize(value)) ? each_redacted(secrets, value) : value;
}

Handle call_mcp_tool(std::shared_ptr<McpConnection> connection, const Tool& tool,
                     const Invocation& invocation, std::function<void(ToolResult)> done) {
  return std::make_shared<McpCall>(std::move(connection), tool, invocation, std::move(done));
}

}  // namespace perdure
