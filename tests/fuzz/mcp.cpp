// An input is what an MCP server writes: a message on each line.

#include <string>

#include "support/text.hpp"
#include "target.hpp"
#include "tools/mcp/references.hpp"
#include "tools/mcp/result.hpp"
#include "tools/mcp/wire.hpp"

namespace perdure {
namespace {

// A listed tool is called with the arguments that it brings as its `example`.
void check_headers(const Json& tool) {
  if (check_header_marks(tool["inputSchema"])) {
    return;
  }
  for (const Header& header :
       call_headers(tool["name"].text(), tool["inputSchema"], tool["example"])) {
    PERDURE_CHECK(std::ranges::all_of(
        header.name + header.value, [](char c) { return is_ascii(c) && (c >= ' ' || c == '\t'); }));
  }
}

void check_message(const Json& message) {
  PERDURE_CHECK(is_utf8(serialize(response_to(message, std::nullopt))));
  const McpReply reply = reply_in(message);
  PERDURE_CHECK(is_utf8(mcp_result({}, {.name = "pay"}, reply.value).output));
  for (const Json& tool : reply.value["tools"].items()) {
    check_headers(tool);
  }
}

}  // namespace

void fuzz(std::string_view input) {
  for (const std::string_view line : lines(input)) {
    for (const Json& message : parse_messages(line)) {
      check_message(message);
    }
    std::vector<std::string> missing;
    PERDURE_CHECK(expand_references(line, {}, missing) == line || !references_in(line).empty());
  }
}

}  // namespace perdure
