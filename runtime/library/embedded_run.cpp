#include "runtime/library/embedded_run.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "perdure/tool.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/table.hpp"
#include "runtime/host/run.hpp"
#include "runtime/host/webhooks.hpp"
#include "runtime/library/conversions.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/updates.hpp"
#include "runtime/sessions/input.hpp"
#include "support/hash.hpp"
#include "support/os/files.hpp"
#include "support/secret_rule.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// Calls a program's functions on the loop's thread. That thread's process owns the session, so an
// attempt is over before anyone can investigate it.
class Functions final : public ToolRunner {
 public:
  Functions(EventLoop& loop, const std::vector<api::Tool>& tools) : loop_(&loop), tools_(&tools) {}

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override;
  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override;
  Handle review(const Tool& tool, const Invocation& invocation,
                const std::function<void(std::string)>& done) override;
  Handle list(const McpServer&, std::function<void(Listing)>) override { return nullptr; }

 private:
  [[nodiscard]] const api::Tool& function_of(const Tool& tool) const;

  EventLoop* loop_;
  const std::vector<api::Tool>* tools_;
};

// Null if it has none.
Json schema_of(const api::Tool& given) {
  JsonFault fault;
  std::optional<Json> schema =
      given.parameters.empty() ? Json() : parse_json(given.parameters, &fault);
  if (!schema) {
    throw bad_input(fmt::format("the parameters of {} are not a usable JSON Schema: {}", given.name,
                                describe(fault)));
  }
  return std::move(*schema);
}

Effect stored_effect(api::Effect effect) {
  if (effect == api::Effect::none) {
    return Effect::none;
  }
  return effect == api::Effect::idempotent ? Effect::idempotent : Effect::once;
}

api::Call call_of(const api::Tool& function, const Invocation& invocation) {
  api::Call call =
      public_call(invocation.call, function.name, parse_stored_json(invocation.arguments));
  call.session = invocation.session;
  call.user = invocation.user;
  return call;
}

// A request may have arrived before it timed out or lost its connection.
bool left_a_request_open(const std::exception& error) {
  using enum std::errc;
  constexpr std::array causes = {timed_out, connection_reset, connection_aborted, broken_pipe};
  const auto* failure = dynamic_cast<const std::system_error*>(&error);
  return failure != nullptr &&
         std::ranges::any_of(causes, [&](std::errc cause) { return failure->code() == cause; });
}

// By the same rule as for a Python function. A key marks an effect that must not repeat, and the
// function may have thrown after it.
ToolResult attempt(const api::Tool& function, const api::Call& call) {
  try {
    return {ToolResult::Ending::succeeded, function.run(call)};
  } catch (const api::OutcomeUnknown& error) {
    return {ToolResult::Ending::lost, error.what()};
  } catch (const api::ToolError& error) {
    return {ToolResult::Ending::failed, error.what()};
  } catch (const std::exception& error) {
    const bool may_have_acted = (function.effect == api::Effect::once && !function.key.empty()) ||
                                left_a_request_open(error);
    return {may_have_acted ? ToolResult::Ending::lost : ToolResult::Ending::failed, error.what()};
  }
}

Finding ask_check(const api::Tool& function, const api::Call& call) {
  using enum Finding::Verdict;
  if (!function.check || function.effect == api::Effect::none) {
    return {};
  }
  try {
    std::optional<std::string> result = function.check(call);
    return result ? Finding{happened, std::move(*result)} : Finding{not_happened};
  } catch (const std::exception& error) {
    return {cannot_tell, error.what()};
  }
}

std::string objection_to(const api::Tool& function, const api::Call& call) {
  try {
    return function.needs_approval(call) ? "its approval function says so" : "";
  } catch (const std::exception& error) {
    return fmt::format("its approval function threw: {}", error.what());
  }
}

// The tool as a session stores it. Throws bad input.
Tool stored_tool(const api::Tool& given) {
  if (!is_plain_name(given.name)) {
    throw bad_input(
        fmt::format("'{}' is not a tool's name: use 1 to 64 of the letters A-Z, digits, _ and -",
                    brief(given.name, 80)));
  }
  if (!given.run || !is_utf8(given.description) || given.settling.count() < 0) {
    throw bad_input(fmt::format(
        "{} needs a function under `run`, a description in UTF-8 and a settling time of 0 or more",
        given.name));
  }
  Tool tool{
      .name = given.name,
      .description = given.description,
      .kind = ToolKind::function,
      .effect = stored_effect(given.effect),
      .key = given.key,
      .approval = given.approval,
      // For a client of the server that takes the session over. Nothing here times a function out.
      .timeout = std::max<Milliseconds>(default_tool_timeout, given.settling.count()),
      .checks_itself = static_cast<bool>(given.check),
      .reviewed = static_cast<bool>(given.needs_approval),
      .approval_deadline = given.approval_deadline.count()};
  return with_parameters(std::move(tool), schema_of(given));
}

const api::Tool& Functions::function_of(const Tool& tool) const {
  const auto found = std::ranges::find(*tools_, tool.name, &api::Tool::name);
  if (found == tools_->end()) {
    throw bad_input(fmt::format("the session needs a function named {}", tool.name));
  }
  return *found;
}

// Only a Python program has a type for the answer.
Handle Functions::review(const Tool& tool, const Invocation& invocation,
                         const std::function<void(std::string)>& done) {
  if (tool.name.empty()) {
    return nullptr;
  }
  return loop_->after(0, [&function = function_of(tool), invocation, done] {
    done(objection_to(function, call_of(function, invocation)));
  });
}

Handle Functions::run(const Tool& tool, const Invocation& invocation,
                      std::function<void(ToolResult)> done) {
  return loop_->after(0, [&function = function_of(tool), invocation, done] {
    done(attempt(function, call_of(function, invocation)));
  });
}

Handle Functions::investigate(const Tool& tool, const Invocation& invocation,
                              std::function<void(Finding)> done) {
  const api::Tool& function = function_of(tool);
  const Milliseconds settling = function.settling.count();
  const Milliseconds remaining =
      settling - std::clamp<Milliseconds>(wall_clock() - invocation.started_at, 0, settling);
  const auto timer = std::make_shared<Handle>();
  *timer = loop_->after(0, [loop = loop_, &slot = *timer, &function, remaining, done,
                            call = call_of(function, invocation)] {
    Finding finding = ask_check(function, call);
    if (finding.verdict != Finding::Verdict::not_happened || remaining == 0) {
      done(std::move(finding));
      return;
    }
    slot = loop->after(remaining, [&function, call, done] { done(ask_check(function, call)); });
  });
  return timer;
}

// The text is kept in the store's directory, where no secret may be.
void refuse_literal_secrets(const Table& root) {
  for (const auto& [server, entry] : root.value("mcp").members()) {
    std::string_view previous;
    bool has_password = !written_passwords(entry["url"].text()).empty();
    for (const Json& word : entry["args"].items()) {
      has_password = has_password || !written_passwords(word.text(), previous).empty();
      previous = word.text();
    }
    if (has_password) {
      throw bad_input(fmt::format(
          "an agent's text is stored, so give the password of [mcp.{}] as ${{VARIABLE}}", server));
    }
    for (const char* part : {"env", "headers"}) {
      for (const auto& [name, value] : entry[part].members()) {
        if (const std::string literal = literal_part(value.text());
            holds_secret({{name, literal, secrecy_of(name)}}, literal)) {
          throw bad_input(fmt::format(
              "an agent's text is stored, so give '{}' of [mcp.{}] as ${{VARIABLE}}, or use a file",
              name, server));
        }
      }
    }
  }
}

// The folder is named by the text, so one text never replaces another. The file's name is the
// agent's by default, which has to stay the same when the text is edited.
std::string file_holding(const OpenStore& storage, const std::string& toml) {
  const fs::path folder = fs::path(storage.directory) / "agents" / digest(toml).substr(0, 32);
  std::string file = folder / "agent.toml";
  if (!fs::exists(file)) {
    fs::create_directories(folder);
    replace_file(file, 0600, [&](int descriptor) { write_all(descriptor, file, toml); });
  }
  try {
    const Table root(read_toml(file));
    refuse_literal_secrets(root);
    if (root.has("workspace") && !root.text("workspace").starts_with('/')) {
      throw bad_input("in an agent's text, 'workspace' must be an absolute path");
    }
  } catch (const Error&) {
    fs::remove_all(folder);
    throw;
  }
  return file;
}

}  // namespace

Settings embedded_settings(const OpenStore& storage, const api::Agent& agent,
                           const api::RunOptions& options) {
  if (agent.file.empty() == agent.toml.empty()) {
    throw bad_input("an agent needs either a file or a text in TOML");
  }
  Settings settings{agent.file.empty() ? file_holding(storage, agent.toml) : agent.file};
  for (const auto& [name, value] : options.variables) {
    assign(settings.variables, {{name, serialize(checked_text(value, "a variable"))}});
  }
  settings.pins = options.pins;
  settings.workspace = options.workspace;
  settings.caller.emplace();
  for (const api::Tool& tool : agent.tools) {
    settings.caller->tools.push_back(stored_tool(tool));
  }
  return settings;
}

void run_embedded(const OpenStore& storage, Journal journal, const api::Agent& agent,
                  const api::RunOptions& options) {
  Host host(storage);
  Functions functions(host.loop, agent.tools);
  host.functions = &functions;
  index_now(host);  // So that this session finds the notes of those before it.

  bool over = false;
  std::exception_ptr failure;
  const auto end = [&](const std::exception_ptr& cause) {
    over = true;
    failure = failure ? failure : cause;
  };
  RunOptions running;
  running.source.agent_file = agent.file;
  // Text arrives inside libcurl, which an exception must not pass through.
  running.observer = subscribe([&](const Update& next) {
    const auto* text = std::get_if<update::Text>(&next);
    try {
      if (options.on_text && text != nullptr && !failure) {
        options.on_text(text->text);
      }
    } catch (...) {
      end(std::current_exception());
    }
  });
  std::unique_ptr<Run> run = start_run(host, journal, std::move(running), end);
  journal.commit();  // So that a run which is stopped at once has a session to show.

  // A run looks at its inbox several times a second, so a request to stop needs no wake-up.
  host.loop.run_until([&] { return over || options.stop.stop_requested(); });
  if (!over) {
    run->wind_down();
    host.loop.run_until([&] { return over; });
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
  run.reset();
  // The session is let go first, so that a receiver can act on it.
  const Notify notify = Journal(std::move(journal)).session().config.agent.notify;
  if (!options.stop.stop_requested()) {
    deliver_now(host, notify);
  }
}

}  // namespace perdure
