#include "runtime/models/protocols/wire.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "runtime/models/protocols/protocol.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

constexpr std::array combinators = {"allOf", "anyOf", "oneOf"};

struct Flattening {
  References references;
  Json properties = Json::Object{};
  Json::Array required;
  int steps_left = 200;  // References may form a cycle.
};

void add_property(Flattening& flat, const Json::Member& property, bool binding) {
  const Json* known = flat.properties.find(property.key);
  if (known == nullptr) {
    flat.properties.set(property.key, property.value);
  } else if (*known != property.value) {
    flat.properties.set(property.key, Json::Object{{binding ? "allOf" : "anyOf",
                                                    Json::Array{*known, property.value}}});
  }
}

// A schema is `binding` unless it is one of several alternatives.
void flatten(Flattening& flat, const Json& schema, bool binding) {
  if (flat.steps_left-- <= 0) {
    return;
  }
  for (const Json::Member& property : schema["properties"].members()) {
    add_property(flat, property, binding);
  }
  for (const Json& name : schema["required"].items()) {
    if (binding && std::ranges::count(flat.required, name) == 0) {
      flat.required.push_back(name);
    }
  }
  if (const Json* target =
          schema["$ref"].is_string() ? flat.references.follow(schema["$ref"].text()) : nullptr) {
    flatten(flat, *target, binding);
  }
  for (const std::string_view combinator : combinators) {
    for (const Json& branch : schema[combinator].items()) {
      flatten(flat, branch, binding && combinator == "allOf");
    }
  }
}

}  // namespace

ModelFailure too_many_calls() {
  return {.message = fmt::format("the reply holds more than {} calls", max_calls)};
}

std::string wire_id(int turn, std::size_t index) {
  return fmt::format("c{:06x}{:02x}", turn, index);
}

std::string wire_name(std::string_view name) {
  std::string valid(name.substr(0, 64));
  std::ranges::replace_if(valid, [](char c) { return !is_alphanumeric(c) && c != '-'; }, '_');
  return valid.empty() ? "_" : valid;
}

std::string_view wire_output(const CallFinished& result) {
  return trim(result.output).empty() ? "(no output)" : std::string_view(result.output);
}

Json object_schema(const Tool& tool) {
  const Json schema = parse_stored_json(tool.parameters);
  Flattening flat{References(schema)};
  flatten(flat, schema, true);
  Json result = Json::Object{{"type", "object"}};
  for (const auto& [key, value] : schema.members()) {
    if (std::ranges::count(combinators, key) == 0 && key != "$ref" && key != "type" &&
        key != "not" && key != "enum") {
      result.set(key, value);
    }
  }
  result.set("properties", flat.properties);
  if (!flat.required.empty()) {
    result.set("required", flat.required);
  }
  return result;
}

bool has_alternatives(const Json& schema) {
  return std::ranges::any_of(combinators, [&](const char* key) { return schema[key].is_array(); });
}

// Nothing follows a request for a summary.
bool is_worth_caching(const Prompt& prompt) {
  return !prompt.agent->tools.empty() || prompt.lasting > 0 ||
         prompt.exchanges.front().reply != nullptr;
}

void add_within(Json& request, std::string_view key, std::string_view name, const Json& value) {
  Json object = request[key];
  if (!value.is_null() && (object.is_null() || object.is_object()) && object[name].is_null()) {
    object.set(name, value);
    request.set(key, std::move(object));
  }
}

Json stored_object(const std::string& text) {
  return text.empty() ? Json() : parse_stored_json(text);
}

void add_members(Json& target, const Json& object) {
  for (const auto& [key, value] : object.members()) {
    target.set(key, value);
  }
}

std::size_t count_of(const Json& value) {
  return std::clamp<std::int64_t>(value.integer().value_or(0), 0, INT32_MAX);
}

std::size_t billed_output(const Json& usage, std::string_view input, std::string_view output) {
  const std::size_t total = usage[input].is_number() ? count_of(usage["total_tokens"]) : 0;
  return std::max(count_of(usage[output]), total - std::min(total, count_of(usage[input])));
}

Json sampling_for(const Prompt& prompt) {
  const Agent& agent = *prompt.agent;
  const Json asked = stored_object(agent.sampling);
  // A call of a caller's tool ends the run. One of the agent's own does not, so a model that always
  // had to make one could never answer.
  const bool has_called = prompt.exchanges.back().reply != nullptr;
  const auto may_force = [&] {
    return !has_called || std::ranges::any_of(agent.tools, &Tool::from_caller);
  };
  Json usable;
  for (const auto& [key, value] : asked.members()) {
    const bool is_about_tools = key == "tool_choice" || key == "parallel_tool_calls";
    if ((key != "max_tokens" || caller_limits_output(agent)) &&
        (key != "tool_choice" || may_force()) && (!is_about_tools || !agent.tools.empty())) {
      usable.set(key, value);
    }
  }
  return usable;
}

std::optional<Agent> without_refused_sampling(const Agent& agent, const ModelFailure& failure) {
  Json::Object settings = stored_object(agent.sampling).members();
  const auto is_named = [&](const Json::Member& setting) {
    return failure.message.find(setting.key) != std::string::npos;
  };
  if (failure.kind != ModelFailure::Kind::permanent || std::erase_if(settings, is_named) == 0) {
    return std::nullopt;
  }
  Agent plainer = agent;
  plainer.sampling = serialize(settings);
  return plainer;
}

void set_given(Json& target, std::string_view to, const Json& value) {
  if (!value.is_null()) {
    target.set(to, value);
  }
}

bool caller_limits_output(const Agent& agent) {
  if (stored_object(agent.sampling)["max_tokens"].is_null()) {
    return false;
  }
  const Json extra = stored_object(agent.model.value().extra);
  return agent.model->max_output_tokens == 0 && extra["max_tokens"].is_null() &&
         extra["max_completion_tokens"].is_null();
}

Json::Array unsent_stops(const Agent& agent) {
  return !agent.model || protocol_of(*agent.model).takes_stop
             ? Json::Array()
             : stored_object(agent.sampling)["stop"].items();
}

}  // namespace perdure
