#pragma once

// What a tool's program or URL is given, and what its ending means. These functions only build
// requests and read results: the caller runs them. Results have their secrets taken out.

#include <map>
#include <string>
#include <vector>

#include "support/net/http.hpp"
#include "support/os/process.hpp"
#include "support/secrets.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

using Environment = std::map<std::string, std::string>;

// What every program is given of ours: PATH, HOME, the locale and the like.
[[nodiscard]] Environment basic_environment();

// As NAME=VALUE.
[[nodiscard]] std::vector<std::string> entries_of(const Environment& variables);

// With the path that its script has on this machine.
[[nodiscard]] std::vector<std::string> words_at(const ToolSite& site, const Command& command);

// Refuses a user's name that an environment or a header could not carry exactly, so that a tool
// might take it for another's.
[[nodiscard]] Refusal check_user(std::string_view user);

// The NAME=VALUE that is in the environment of all of a call's processes.
[[nodiscard]] std::string call_marker(const Invocation& invocation);

// For `command`, which is the tool's own or its check.
[[nodiscard]] ProcessRequest command_request(const ToolSite& site, const Tool& tool,
                                             const Command& command, const Invocation& invocation);

[[nodiscard]] ProcessRequest shell_request(const ToolSite& site, const Tool& tool,
                                           const Invocation& invocation);

[[nodiscard]] ToolResult command_result(const Secrets& secrets, const ProcessResult& process);

[[nodiscard]] Finding check_finding(const Secrets& secrets, const ProcessResult& process);

// Throws bad input if a header needs a secret that the tool lacks, or a user that the session does.
[[nodiscard]] HttpRequest http_request(const Secrets& secrets, const Tool& tool,
                                       const Invocation& invocation);

[[nodiscard]] ToolResult http_result(const Secrets& secrets, const HttpResponse& response);

}  // namespace perdure
