#include "runtime/library/functions.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/library/conversions.hpp"
#include "runtime/sessions/input.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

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
  return public_call(invocation.call, function.name, parse_stored_json(invocation.arguments));
}

ToolResult attempt(const api::Tool& function, const api::Call& call) {
  try {
    return {ToolResult::Ending::succeeded, function.run(call)};
  } catch (const api::OutcomeUnknown& error) {
    return {ToolResult::Ending::lost, error.what()};
  } catch (const std::exception& error) {
    return {ToolResult::Ending::failed, error.what()};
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

}  // namespace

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
      .checks_itself = static_cast<bool>(given.check)};
  return with_parameters(std::move(tool), schema_of(given));
}

const api::Tool& Functions::function_of(const Tool& tool) const {
  const auto found = std::ranges::find(*tools_, tool.name, &api::Tool::name);
  if (found == tools_->end()) {
    throw bad_input(fmt::format("the session needs a function named {}", tool.name));
  }
  return *found;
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

}  // namespace perdure
