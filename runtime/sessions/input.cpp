#include "runtime/sessions/input.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/context/words/wording.hpp"
#include "state/definition/template.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

// Later steps act on a step's result, so a user must not be the one to report it.
void refuse_steps_of_users(const Definition& definition) {
  const Agent& agent = definition.agent;
  for (const Step& step : definition.steps) {
    for (const Tool* tool : {find_tool(agent, step.tool), find_tool(agent, step.undo.tool)}) {
      if (!agent.supplier.empty() && tool != nullptr && tool->kind == ToolKind::function) {
        throw bad_input(fmt::format("a user's token cannot supply {}, which the step '{}' calls",
                                    tool->name, step.id),
                        ErrorCode::forbidden);
      }
    }
  }
}

}  // namespace

std::string checked_text(const std::string& text, std::string_view what) {
  if (!is_utf8(text) || text.size() > max_message_bytes) {
    throw bad_input(fmt::format("{} must be UTF-8, and at most 16 MiB", what));
  }
  return text;
}

Tool with_parameters(Tool tool, Json schema) {
  if (schema.is_null()) {
    schema = Json::Object{{"type", "object"}, {"properties", Json::Object()}};
  }
  if (const Refusal refusal = check_schema(schema)) {
    throw bad_input(
        fmt::format("the parameters of {} are not a usable JSON Schema: {}", tool.name, *refusal));
  }
  for (const std::string& name : tool.key) {
    if (schema["properties"].find(name) == nullptr) {
      throw bad_input(
          fmt::format("the key '{}' is not a parameter of {}", brief(name, 80), tool.name));
    }
  }
  tool.parameters = serialize(schema);
  return tool;
}

bool names_agent(const Input& input) { return !input.agent_file.empty() || input.definition; }

Definition read_definition(const Input& input, const Variables& known) {
  std::vector<Tool> functions =
      input.functions ? input.functions->tools : input.caller.value_or(Caller()).tools;
  std::erase_if(functions, [](const Tool& tool) { return tool.kind != ToolKind::function; });
  Definition definition = input.definition ? *input.definition
                                           : read_agent_file(input.agent_file, input.model, known,
                                                             policy_names(), functions);
  std::erase_if(definition.defaults,
                [&](const Variable& variable) { return !replaces(variable, known); });
  definition.agent.model_is_chosen = input.model != ModelOverride();
  if (input.caller || input.functions) {
    add_caller(definition.agent, input.caller.value_or(Caller()), input.functions.get());
  }
  refuse_steps_of_users(definition);
  return definition;
}

bool brings_functions(const std::optional<Caller>& caller) {
  return caller && (caller->reviews_answer ||
                    std::ranges::count(caller->tools, ToolKind::function, &Tool::kind) > 0);
}

void add_caller(Agent& agent, Caller caller, const Caller* functions) {
  std::erase_if(agent.tools, [](const Tool& tool) { return tool.from_caller; });
  if (functions != nullptr) {
    std::erase_if(caller.tools, [](const Tool& tool) { return tool.kind == ToolKind::function; });
    caller.tools.insert(caller.tools.end(), functions->tools.begin(), functions->tools.end());
    caller.user.clear();
    if (caller.reviews_answer || functions->reviews_answer) {
      caller.answer_schema = functions->answer_schema;
      caller.reviews_answer = functions->reviews_answer;
    }
  }
  for (Tool tool : caller.tools) {
    if (find_tool(agent, tool.name) != nullptr || agent.tools.size() >= max_agent_tools) {
      throw bad_input(fmt::format("{} has a tool named {} already, or has {} tools", agent.name,
                                  tool.name, max_agent_tools));
    }
    tool.from_caller = true;
    agent.tools.insert(std::ranges::upper_bound(agent.tools, tool.name, {}, &Tool::name), tool);
  }
  agent.instructions = redact(secrets_of(agent), caller.instructions);
  agent.caller_schema = caller.answer_schema;
  agent.sampling = caller.sampling;
  agent.reviews_answer = caller.reviews_answer;
  agent.supplier = has_functions(agent) ? caller.user : "";
}

void require_supplier(const Session& session, const std::string& user) {
  const Agent& agent = session.config.agent;
  if (has_functions(agent) && agent.supplier != user) {
    throw bad_input(fmt::format("this session's functions were supplied with {} token, and only "
                                "whoever supplied a function may run it",
                                agent.supplier.empty() ? "the server's" : "a user's"),
                    ErrorCode::forbidden);
  }
}

void require_supplier(const Session& session, const Input& input) {
  if (input.functions) {
    require_supplier(session, "");
  } else if (input.caller) {
    require_supplier(session, input.caller->user);
  }
}

void check_message(const Agent& agent, const Input& input) {
  if ((!input.message.empty() || input.history) && !agent.model) {
    throw bad_input(fmt::format("{} has no [model] to read a task or message", agent.name),
                    ErrorCode::no_model);
  }
  if (!input.images.empty() && input.message.empty()) {
    throw bad_input("an image needs a message to go with");
  }
  const auto& [preset, mode] = input.labels.override;
  const std::vector<std::string> modes = policy_names();
  if (!mode.empty() && std::ranges::count(modes, mode) == 0) {
    throw bad_input(
        fmt::format("there is no mode '{}'; the modes are {}", mode, join(modes, ", ")));
  }
  if (!preset.empty() && find_preset(agent, preset) == nullptr) {
    throw bad_input(fmt::format("{0} has no preset '{1}'; define it under [context.presets.{1}]",
                                agent.name, preset));
  }
}

Input without_secrets(Input input, const Agent& agent) {
  const Secrets secrets = secrets_of(agent);
  input.message = redact(secrets, input.message);
  input.labels.metadata = redact(secrets, input.labels.metadata);
  for (std::string& pin : input.pins) {
    pin = redact(secrets, pin);
  }
  for (Variable& variable : input.variables) {
    if (const std::string text = as_text(parse_stored_json(variable.value));
        holds_secret(secrets, text)) {
      variable.value = serialize(redact(secrets, text));
    }
  }
  return input;
}

std::string task_hash(const Input& input) {
  Json variables = Json::Object();
  for (const Variable& variable : input.variables) {
    variables.set(variable.name, variable.value);
  }
  return digest(canonical(Json::Array{trim(input.message), variables}));
}

MessageAdded user_message(std::string text, const Labels& labels) {
  const MessageKind kind = labels.kind ? *labels.kind : kind_of(text);
  const int importance = labels.importance ? *labels.importance : importance_of(text, kind);
  return {.text = std::move(text),
          .kind = kind,
          .importance = importance,
          .metadata = labels.metadata,
          .override = labels.override};
}

MessageAdded message_in(const Input& input) {
  MessageAdded message =
      user_message(input.message.empty() ? "Carry out the plan." : input.message, input.labels);
  message.images = input.images;
  return message;
}

Variables scope_values_for(const Agent& agent, const Variables& given) {
  Variables known = agent.memory.defaults;
  // A null names nobody. As text, it would be one scope for all who have no name.
  for (const Variable& variable : given) {
    if (variable.value != "null") {
      assign(known, {variable});
    }
  }
  for (const std::string& scope : scope_templates(agent.memory)) {
    for (const std::string& path : placeholders(scope)) {
      if (const Variables found = values_at({path}, known);
          found.empty() || found[0].value == "null") {
        throw bad_input(
            fmt::format("the scope {1} needs a value for '{0}' from you, or one under [variables]",
                        path, scope),
            ErrorCode::missing_variable, {{"variable", first_name(path)}});
      }
    }
    const std::string name = expand_scope(scope, known);
    throw_if_refused(check_scope(name));
    if (std::ranges::count(placeholders(scope), "user") > 0 &&
        std::ranges::count(scope_templates(agent.memory), name) > 0) {
      throw bad_input(fmt::format("this user's scope would be {}, which all users share", name));
    }
  }
  for (const Subagent& subagent : agent.subagents) {
    static_cast<void>(scope_values_for(subagent.definition.agent, known));
  }
  Variables values;
  for (const std::string& path : scope_placeholders(agent)) {
    if (const Variable* variable = variable_of(path, known)) {
      assign(values, {{variable->name, variable->value}});
    }
  }
  return values;
}

}  // namespace perdure
