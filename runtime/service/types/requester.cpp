#include "runtime/service/types/requester.hpp"

#include <array>
#include <cmath>

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include "runtime/service/types/access.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "tools/external_tool.hpp"

namespace perdure {
namespace {

Labels labels_of(const UserMessage& message) {
  Labels labels;
  if (message.type) {
    constexpr std::array kinds = {MessageKind::instruction, MessageKind::data,
                                  MessageKind::chatter};
    labels.kind = kinds.at(static_cast<std::size_t>(*message.type));
  }
  if (message.importance) {
    labels.importance = static_cast<int>(std::lround(*message.importance * 100));
  }
  labels.metadata = message.metadata ? serialize(*message.metadata) : "";
  labels.override = {message.preset, message.mode};
  return labels;
}

void report_soon(const Requester& who, EventLoop& loop, Handle& timer) {
  timer = loop.after(100, [&] {
    who.progress(0, 1);
    report_soon(who, loop, timer);
  });
}

}  // namespace

std::string name_of(const Requester& who) {
  if (who.served != nullptr) {
    return who.user.empty() ? "operator" : "user:" + who.user;
  }
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> texts{};
  getpwuid_r(getuid(), &entry, texts.data(), texts.size(), &found);
  return "local:" + (found != nullptr ? to_utf8(found->pw_name) : std::to_string(getuid()));
}

Handle keep_reporting(const Requester& who, EventLoop& loop) {
  const auto timer = std::make_shared<Handle>();
  report_soon(who, loop, *timer);
  return timer;
}

void require_local(const Requester& who, bool is_given) {
  if (is_given && who.served != nullptr) {
    throw bad_input("a remote client can name no path, command or URL, and trusts no import");
  }
}

std::string agent_file_of(const Requester& who, const std::string& agent) {
  if (who.served == nullptr || agent.empty()) {
    return agent;
  }
  if (const ServedAgent* served = who.served->named(agent)) {
    return served->file;
  }
  throw bad_input(fmt::format("no agent named '{}' is served; these are: {}", brief(agent, 100),
                              join(who.served->names(), ", ")),
                  ErrorCode::no_such_agent);
}

std::string new_session_id(const Requester& who, const std::string& id) {
  if (!id.empty()) {
    check_new_id(id);
    return id;
  }
  // A person types the id, and a server makes many more of them.
  return who.key.empty() ? random_name(who.served == nullptr ? 8 : 12) : who.key.substr(0, 20);
}

Input input_of(const Requester& who, const std::string& id, const Settings& settings,
               const UserMessage& message) {
  require_local(who, !settings.workspace.empty() || settings.model != ModelOverride() ||
                         !settings.role_file.empty() || settings.trust);
  check_variables(who, settings.variables);
  throw_if_refused(check_user(user_in(settings.variables)));
  Input input;
  input.id = id;
  input.key = who.key;
  input.sender = name_of(who);
  // A workflow's code trusts its variables, so a user's token cannot start one.
  if (const auto workflow = who.served != nullptr && who.user.empty()
                                ? who.served->workflow(settings.agent)
                                : nullptr) {
    input.definition = *workflow;
  } else if (settings.is_program) {
    input.definition = program_definition(settings.agent);
  } else {
    input.agent_file = agent_file_of(who, settings.agent);
  }
  input.variables = settings.variables;
  for (const std::string& pin : settings.pins) {
    input.pins.push_back(checked_text(pin, "a pin"));
  }
  input.caller = settings.caller;
  if (input.caller) {
    input.caller->user = who.user;
  }
  if (who.served != nullptr && !brings_functions(input.caller)) {
    input.functions = who.served->functions_of(settings.agent);
  }
  input.workspace = settings.workspace;
  input.is_served = who.served != nullptr && !who.served->is_private();
  input.model = settings.model;
  input.keeps_chosen_model = settings.keeps_chosen_model;
  input.role_file = settings.role_file;
  input.trust = settings.trust;
  input.message = trim(message.message).empty() ? "" : checked_text(message.message, "a message");
  input.images = message.images;
  input.labels = labels_of(message);
  return input;
}

}  // namespace perdure
