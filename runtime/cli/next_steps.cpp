#include "runtime/cli/next_steps.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/cli/table.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/sessions/open_store.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A URL may hold a password.
std::string store_option(const std::string& store) {
  if (store.empty()) {
    return "";
  }
  return " --store " + (is_url(store) ? "URL" : shell_quote(store));
}

}  // namespace

Json::Array calls_to_decide(const Json& session) {
  Json::Array calls = session["waiting"].items();
  std::erase_if(calls, [&](const Json& call) {
    return std::ranges::count(session["unknown"].items(), call) > 0;
  });
  return calls;
}

std::string call_text(const Json& call) {
  return fmt::format("Call {}: {} {}\n  {}\n", cell(call["call"]), cell(call["tool"]),
                     serialize(call["arguments"]), call["reason"].text());
}

std::string next_steps_text(const Json& session, const std::string& store) {
  const std::string& status = session["status"].text();
  const auto command = [&](std::string_view verb, const std::string& rest = {}) {
    return fmt::format("    perdure {} {}{}{}\n", verb, root_of(session["id"].text()), rest,
                       store_option(store));
  };
  if (status == "moved") {
    return "It will not run here. If the bundle is lost, write it again or take the session "
           "back:\n" +
           command("export", " --move -o FILE") + command("resume", " --reclaim");
  }
  std::string text;
  for (const Json& call : calls_to_decide(session)) {
    const std::string id = " " + shell_quote(call["call"].text());
    text +=
        call_text(call) +
        (call["question"].is_true() ? command("answer", id + " TEXT") : command("approve", id)) +
        command("deny", id);
  }
  for (const Json& call : session["unknown"].items()) {
    const std::string id = " " + shell_quote(call["call"].text());
    text += call_text(call) + command("settle", id + " --happened") +
            command("settle", id + " --not-happened");
  }
  for (const Json& call : session["interrupted"].items()) {
    text += call_text(call);
  }
  if (session["needs_agent"].is_true()) {
    return text + "To go on:\n" +
           command("resume",
                   status == "done" ? " MESSAGE --agent AGENT.toml" : " --agent AGENT.toml");
  }
  if (status == "cancelled" && !session["model"].is_null()) {
    return text + "To take it up again, send a message:\n" + command("resume", " MESSAGE");
  }
  if (status == "done" || status == "running" || status == "cancelled") {
    return text;
  }
  return text + "To go on:\n" + command("resume", session["trusted"].is_true() ? "" : " --trust");
}

int acknowledge(const Options& options, const Log& log, const std::string& what) {
  const Json session = show_session(log);
  if (options.json) {
    print_json(session);
  } else {
    print(Stream::err, what + "\n" + next_steps_text(session, options.store));
  }
  return exit_done;
}

}  // namespace perdure
