#include "tools/external_tool.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/format.h>
#include <unistd.h>

#include "state/definition/template.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "tools/workspace.hpp"

namespace perdure {
namespace {

constexpr const char* call_variable = "PERDURE_CALL_ID";

// Not 1 or 2, with which a broken check would exit.
constexpr int status_not_happened = 10;

bool is_basic(std::string_view name) {
  constexpr auto basics =
      std::to_array<std::string_view>({"PATH", "HOME", "LANG", "LANGUAGE", "TZ", "TMPDIR"});
  return name.starts_with("LC_") || std::ranges::find(basics, name) != basics.end();
}

std::vector<std::string> environment(const ToolSite& site, const Tool& tool,
                                     const Invocation& invocation) {
  Environment variables = basic_environment();
  for (const auto& [name, value, secrecy] : site.secrets) {
    if (std::ranges::find(tool.env, name) != tool.env.end()) {
      variables[name] = value;
    }
  }
  for (const auto& [name, folder] :
       tool.kind == ToolKind::workspace ? site.skills : std::vector<Header>()) {
    variables[name] = skill_path(site, folder);
  }
  variables[call_variable] = invocation.call;
  variables["PERDURE_SESSION"] = invocation.session;
  if (!invocation.user.empty()) {
    throw_if_refused(check_user(invocation.user));
    variables["PERDURE_USER"] = invocation.user;
  }
  return entries_of(variables);
}

std::string shown(const Secrets& secrets, const Captured& stream, bool cut_off) {
  std::string text = cut_off || stream.discarded > 0 ? redact_cut(secrets, stream.bytes)
                                                     : redact(secrets, stream.bytes);
  if (stream.discarded > 0) {
    add_remark(text, fmt::format("{} more bytes were discarded", stream.discarded));
  }
  return text;
}

// Marks hold the places until the secrets are in, so that no value is read as a reference.
std::string filled_header(const Secrets& secrets, const Tool& tool, const Header& header,
                          const Invocation& invocation) {
  const std::string what = "the header " + header.name;
  for (const std::string& name : placeholders(header.value)) {
    if (name != "session" && (name != "user" || invocation.user.empty())) {
      throw bad_input(fmt::format("{} needs {{{{{}}}}}, and the session has none", what, name));
    }
  }
  const std::string marked =
      expand(header.value, {{"session", R"("\u0001")"}, {"user", R"("\u0002")"}}).text;
  const std::string filled = fill_secrets(secrets, tool.env, marked, what);
  return replace_all(replace_all(filled, "\x01", invocation.session), "\x02", invocation.user);
}

// A value may be several parts of a path, as that of a webhook is.
std::string filled_url(Secrets secrets, const Tool& tool) {
  for (Secret& secret : secrets) {
    secret.value = replace_all(percent_encoded(secret.value), "%2F", "/");
  }
  return fill_secrets(secrets, tool.env, tool.url, "the URL");
}

// Servers differ on which encoding a header's other bytes are in.
std::string in_ascii(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    encoded += is_ascii(c) && c != '%' ? std::string(1, c) : percent_encoded({&c, 1});
  }
  return encoded;
}

ToolResult::Ending ending_of(const HttpResponse& response) {
  if (response.ending == HttpResponse::Ending::lost || response.status >= 500) {
    return ToolResult::Ending::lost;
  }
  return response.status / 100 == 2 ? ToolResult::Ending::succeeded : ToolResult::Ending::failed;
}

}  // namespace

Environment basic_environment() {
  Environment variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t sign = text.find('=');
    if (sign != std::string_view::npos && is_basic(text.substr(0, sign))) {
      variables.emplace(text.substr(0, sign), text.substr(sign + 1));
    }
  }
  return variables;
}

std::vector<std::string> entries_of(const Environment& variables) {
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) {
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

std::vector<std::string> words_at(const ToolSite& site, const Command& command) {
  std::vector<std::string> words = command.words;
  if (command.script) {
    std::string& script = words.at(*command.script);
    script = (std::filesystem::path(site.scripts) / script).lexically_normal();
  }
  return words;
}

Refusal check_user(std::string_view user) {
  constexpr std::size_t longest = 512;
  const auto is_control = [](char c) { return (is_ascii(c) && c < ' ') || c == '\x7F'; };
  if (user.size() > longest || trim(user) != user || std::ranges::any_of(user, is_control)) {
    return fmt::format(
        "a user's name has at most {} bytes, no control characters, and no space at either end",
        longest);
  }
  return std::nullopt;
}

std::string call_marker(const Invocation& invocation) {
  return fmt::format("{}={}", call_variable, invocation.call);
}

ProcessRequest command_request(const ToolSite& site, const Tool& tool, const Command& command,
                               const Invocation& invocation) {
  return {.words = words_at(site, command),
          .environment = environment(site, tool, invocation),
          .directory = site.workspace,
          .input = invocation.arguments + "\n",
          .timeout = tool.timeout};
}

ProcessRequest shell_request(const ToolSite& site, const Tool& tool, const Invocation& invocation) {
  const Json arguments = parse_stored_json(invocation.arguments);
  std::vector<std::string> words =
      tool.sandbox ? sandbox_words(site, tool) : std::vector<std::string>();
  words.insert(words.end(), {"/bin/sh", "-c", "--", arguments["command"].text()});
  return {.words = std::move(words),
          .environment = environment(site, tool, invocation),
          .directory = site.workspace,
          .merge_errors = true,
          .timeout = tool.timeout};
}

ToolResult command_result(const Secrets& secrets, const ProcessResult& process) {
  if (process.ending == ProcessResult::Ending::unstarted) {
    return {.ending = unbegun(process.shortage), .output = redact(secrets, process.problem)};
  }
  const bool cut_off = process.ending == ProcessResult::Ending::cut_off;
  std::string output = shown(secrets, process.output, cut_off);
  if (!cut_off && process.status == 0) {
    return {.ending = ToolResult::Ending::succeeded, .output = std::move(output)};
  }
  if (!process.errors.bytes.empty()) {
    add_remark(output, "standard error");
    output += shown(secrets, process.errors, cut_off);
  }
  add_remark(output, cut_off ? process.problem : fmt::format("exit status {}", process.status));
  return {.ending = cut_off ? ToolResult::Ending::lost : ToolResult::Ending::failed,
          .output = std::move(output)};
}

Finding check_finding(const Secrets& secrets, const ProcessResult& process) {
  if (process.ending == ProcessResult::Ending::exited && process.status == status_not_happened) {
    return {.verdict = Finding::Verdict::not_happened};
  }
  ToolResult result = command_result(secrets, process);
  return {.verdict = result.ending == ToolResult::Ending::succeeded ? Finding::Verdict::happened
                                                                    : Finding::Verdict::cannot_tell,
          .output = std::move(result.output)};
}

HttpRequest http_request(const Secrets& secrets, const Tool& tool, const Invocation& invocation) {
  HttpRequest request{.url = filled_url(secrets, tool),
                      .headers = {{.name = "Idempotency-Key", .value = invocation.call}},
                      .body = body_of(invocation.arguments),
                      .timeout = tool.timeout,
                      .send_at_most_once = tool.effect != Effect::none,
                      .may_wait = tool.effect == Effect::none};
  throw_if_refused(check_user(invocation.user));
  for (const Header& header : tool.headers) {
    request.headers.push_back({header.name, filled_header(secrets, tool, header, invocation)});
  }
  const auto tell = [&](const char* name, const std::string& value) {
    const auto is_set = [&](const Header& own) { return fold_case(own.name) == fold_case(name); };
    if (!value.empty() && std::ranges::none_of(tool.headers, is_set)) {
      request.headers.push_back({name, in_ascii(value)});
    }
  };
  tell("X-Perdure-Session", invocation.session);
  tell("X-Perdure-User", invocation.user);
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
