#include "tools/http_tool.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tools/remarks.hpp"

namespace perdure {
namespace {

ToolResult::Ending ending_of(const HttpResponse& response) {
  if (response.ending == HttpResponse::Ending::lost || response.status >= 500) {
    return ToolResult::Ending::lost;
  }
  return response.status / 100 == 2 ? ToolResult::Ending::succeeded : ToolResult::Ending::failed;
}

}  // namespace

HttpRequest http_request(const Secrets& secrets, const Tool& tool, const Invocation& invocation) {
  HttpRequest request{.url = tool.url,
                      .headers = {{.name = "Idempotency-Key", .value = invocation.call}},
                      .body = body_of(invocation.arguments),
                      .timeout = tool.timeout,
                      .send_at_most_once = tool.effect != Effect::none,
                      .may_wait = tool.effect == Effect::none};
  for (const Header& header : tool.headers) {
    request.headers.push_back(
        {.name = header.name,
         .value = fill_secrets(secrets, tool.env, header.value, "the header " + header.name)});
  }
  return request;
}

ToolResult http_result(const Secrets& secrets, const HttpResponse& response) {
  if (response.ending == HttpResponse::Ending::unsent) {
    return {.ending = unbegun(response.shortage), .output = redact(secrets, response.problem)};
  }
  const bool whole = response.ending == HttpResponse::Ending::complete;
  ToolResult result{
      .ending = ending_of(response),
      .output = whole ? redact(secrets, response.body) : redact_cut(secrets, response.body)};
  if (result.ending != ToolResult::Ending::succeeded && response.status != 0) {
    add_remark(result.output, fmt::format("HTTP status {}", response.status));
  }
  if (!whole) {
    add_remark(result.output, redact(secrets, response.problem));
  }
  return result;
}

}  // namespace perdure
