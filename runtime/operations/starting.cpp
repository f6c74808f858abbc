#include "runtime/operations/starting.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "checkpoints/file_recorder.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/context/packer.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/context/wording.hpp"
#include "runtime/context/work_context.hpp"
#include "runtime/loop/answer.hpp"
#include "runtime/operations/agent_change.hpp"
#include "runtime/operations/scopes.hpp"
#include "runtime/operations/transcript_import.hpp"
#include "runtime/operations/workspace.hpp"
#include "state/template.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

void record(Journal& journal, Event event) {
  if (const Refusal refusal = objection(journal.session(), event)) {
    throw bad_input(*refusal);
  }
  journal.record(std::move(event), wall_clock());
}

bool names_agent(const Input& input) { return !input.agent_file.empty() || input.definition; }

// What a server has listed stays for as long as its entry does, so that requests keep their prefix.
void keep_listed_tools(Agent& agent, const Agent& before) {
  for (const Tool& tool : before.tools) {
    const McpServer* server = find_server(agent, tool.server);
    if (tool.kind == ToolKind::mcp && server != nullptr && find_tool(agent, tool.name) == nullptr) {
      agent.tools.push_back(tool);
    }
  }
  std::ranges::sort(agent.tools, {}, &Tool::name);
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

// The first that is given: the command line's, the agent file's, the current directory.
WorkspaceSet choose_workspace(const Input& input, const Definition& definition) {
  const std::string& named = input.workspace.empty() ? definition.workspace : input.workspace;
  return named.empty() ? WorkspaceSet{std::filesystem::current_path()} : named_workspace(named);
}

// An empty directory gets the session's files. Any other is taken as the user has prepared it.
void change_workspace(Journal& journal, const WorkspaceSet& workspace) {
  const Session& session = journal.session();
  create_workspace(workspace);
  if (workspace.named && session.files.count > 0 && std::filesystem::is_empty(workspace.path)) {
    const Log log = open_log(journal.store(), journal.id()).value();
    FileRestorer files(workspace.path, manifest_at(log, session.files.recorded_at), {});
    files.restore(journal.store());
    files.keep();
  }
  if (workspace != session.workspace) {
    record(journal, workspace);
  }
}

void record_work(Journal& journal, const Input& input, const Variables& defaults,
                 std::vector<Step> steps) {
  Variables variables = defaults;
  assign(variables, input.variables);
  if (!variables.empty()) {
    record(journal, VariablesSet{std::move(variables)});
  }
  for (const std::string& pin : input.pins) {
    if (!is_pinned(journal.session(), pin)) {
      record(journal, Pinned{pin});
    }
  }
  if (!steps.empty()) {
    record(journal, StepsPlanned{std::move(steps)});
  }
}

// The role keeps the values that it had, unless the user gives others.
void record_agent(Journal& journal, Agent agent, const Input& input, Variables scope_values) {
  const Session& session = journal.session();
  Variables known = session.variables;
  assign(known, session.role_values);
  assign(known, input.variables);
  Variables values;
  for (const std::string& name : placeholders(agent.role.text)) {
    if (const Variable* variable = find_variable(known, name)) {
      assign(values, {*variable});
    }
  }
  std::string role = expand(agent.role.text, values);
  for (const std::string& more : {agent.instructions, answer_instructions(agent)}) {
    role += more.empty() || role.empty() ? more : "\n\n" + more;
  }
  if (agent != session.agent || role != session.role || scope_values != session.scope_values) {
    record(journal,
           AgentSet{std::move(agent), std::move(role), std::move(values), std::move(scope_values)});
  }
}

Role read_role_file(const std::string& path, const Session& session, const Input& input) {
  Role role{std::filesystem::path(path).filename(), as_typed(read_file(path, max_message_bytes))};
  if (!is_utf8(role.text)) {
    throw bad_input(path + " is not UTF-8; save it as UTF-8");
  }
  for (const std::string& name : placeholders(role.text)) {
    if (find_variable(session.variables, name) == nullptr &&
        find_variable(input.variables, name) == nullptr) {
      throw bad_input(
          fmt::format("{0}: the variable '{1}' has no value: pass --var {1}=VALUE", path, name));
    }
  }
  return role;
}

void check_message(const Agent& agent, const Input& input) {
  if ((!input.message.empty() || input.history) && !agent.model) {
    throw bad_input(fmt::format(
        "{} has no [model] to read a task or message; give it values with --var", agent.name));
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

void add_caller(Agent& agent, const Caller& caller) {
  for (Tool tool : caller.tools) {
    if (find_tool(agent, tool.name) != nullptr || agent.tools.size() >= max_tools) {
      throw bad_input(fmt::format("{} has a tool named {} already, or has {} tools", agent.name,
                                  tool.name, max_tools));
    }
    tool.from_caller = true;
    agent.tools.insert(std::ranges::upper_bound(agent.tools, tool.name, {}, &Tool::name), tool);
  }
  agent.instructions = redact(secrets_of(agent), caller.instructions);
  agent.caller_schema = caller.answer_schema;
}

Caller caller_of(const Agent& agent) {
  Caller caller{{}, agent.instructions, agent.caller_schema};
  std::ranges::copy_if(agent.tools, std::back_inserter(caller.tools), &Tool::from_caller);
  return caller;
}

// A session that nobody trusts keeps nothing of its own that could run, nor a path that it named.
Definition change_agent(Journal& journal, const Input& input) {
  const Session& session = journal.session();
  Variables known = session.variables;
  assign(known, input.variables);
  Definition definition = read_definition(input, known);
  if (session.trusted) {
    keep_listed_tools(definition.agent, session.agent);
  }
  if (session.trusted && session.agent.model_is_chosen && input.keeps_chosen_model &&
      input.model == ModelOverride() && definition.agent.name == session.agent.name) {
    definition.agent.model = session.agent.model;
    definition.agent.fallbacks = session.agent.fallbacks;
    definition.agent.model_is_chosen = true;
  }
  if (session.trusted && !input.caller) {
    add_caller(definition.agent, caller_of(session.agent));
  }
  definition.steps = steps_after_change(session, definition);

  const bool is_foreign = !session.trusted || session.agent.source.empty();
  if (!session.trusted) {
    record(journal, Trusted{.calls = false});
  }
  if (is_foreign && !session.placed_here) {
    change_workspace(journal, choose_workspace(input, definition));
  }
  return definition;
}

Spoke message_in(const Input& input) {
  Spoke message =
      user_message(input.message.empty() ? "Carry out the plan." : input.message, input.labels);
  message.images = input.images;
  return message;
}

// A subagent's variables hold what its parent's model wrote.
Variables given_values(Variables earlier, const Input& input) {
  assign(earlier, is_child(input.id) ? input.scope_values : input.variables);
  return earlier;
}

void record_start(Journal& journal, const Input& input, Definition definition,
                  const WorkspaceSet& workspace, std::string hash) {
  record(journal, Began{random_name(12), std::move(hash)});
  record(journal, workspace);
  record_work(journal, input, definition.defaults, std::move(definition.steps));
  Variables scope_values = scope_values_for(definition.agent, given_values({}, input));
  record_agent(journal, std::move(definition.agent), input, std::move(scope_values));
  if (input.history) {
    record_history(journal, *input.history);
  } else if (journal.session().agent.model) {
    record(journal, message_in(input));
    record(journal, open_context(journal.session()));
  }
}

// What makes two runs the same task.
std::string task_hash(const Input& input) {
  Json variables = Json::Object();
  for (const Variable& variable : input.variables) {
    variables.set(variable.name, variable.value);
  }
  return digest(canonical(Json::Array{trim(input.message), variables}));
}

}  // namespace

Definition read_definition(const Input& input, const Variables& known) {
  Definition definition =
      input.definition ? *input.definition
                       : read_agent_file(input.agent_file, input.model, known, policy_names());
  std::erase_if(definition.defaults, [&](const Variable& variable) {
    return find_variable(known, variable.name) != nullptr;
  });
  definition.agent.model_is_chosen = input.model != ModelOverride();
  if (input.caller) {
    add_caller(definition.agent, *input.caller);
  }
  return definition;
}

Spoke user_message(std::string text, const Labels& labels) {
  const MessageKind kind = labels.kind ? *labels.kind : kind_of(text);
  const int importance = labels.importance ? *labels.importance : importance_of(text, kind);
  return {.text = std::move(text),
          .kind = kind,
          .importance = importance,
          .metadata = labels.metadata,
          .override = labels.override};
}

void record_input(Journal& journal, const Input& input) {
  const Session& session = journal.session();
  Definition definition{session.agent};
  // With an agent of one's own, nobody has reviewed the scopes that a bundle names.
  const Variables earlier =
      session.trusted || !names_agent(input) ? session.scope_values : Variables();
  if (!names_agent(input)) {
    override_model(definition.agent, input.model);
    definition.agent.model_is_chosen =
        session.agent.model_is_chosen || input.model != ModelOverride();
  } else {
    definition = change_agent(journal, input);
  }
  if (!input.role_file.empty()) {
    definition.agent.role = read_role_file(input.role_file, session, input);
  }
  check_message(definition.agent, input);
  const Input clean = without_secrets(input, definition.agent);
  Variables scope_values = scope_values_for(definition.agent, given_values(earlier, clean));
  if (!input.workspace.empty()) {
    change_workspace(journal, named_workspace(input.workspace));
  }
  const std::size_t room =
      session.agent.model ? budget_of(session, session.agent.context).limit / 4 : 0;
  const std::string work_before = describe_work(session, room);
  record_work(journal, clean, definition.defaults, std::move(definition.steps));
  record_agent(journal, std::move(definition.agent), clean, std::move(scope_values));
  // The knowledge zone stays as it is until a fold, so what is new goes just before the next input.
  if (std::string work = describe_work(session, room);
      session.agent.model && work != work_before && session.window.gather_due.empty()) {
    record(journal, Queued{{Speaker::runtime, std::move(work)}});
  }
  if (input.history) {
    record_history(journal, *input.history);
  }
  if (!clean.message.empty()) {
    record(journal, Queued{message_in(clean), input.key});
  }
}

Journal resume_owned(const Place& place, Ownership owner, const Input& input) {
  const Log log = find_session(place, input.id);
  const Status status = current_state(log).standing.status;
  Journal journal(*place.store, std::move(owner), load(log));
  const Session& session = journal.session();
  if (input.reclaim) {
    record(journal, Reclaimed{random_name(12)});
  }
  refuse_if_moved(session, input.id);
  if (session.standing.status == Status::running) {
    record(journal, Stopped{Status::interrupted});  // As those who wrote to the inbox saw it.
  }
  const bool over = status == Status::done || status == Status::cancelled;
  if (over && input.message.empty() && !input.history &&
      (!names_agent(input) || status == Status::cancelled || !session.trusted)) {
    journal.drain_inbox(wall_clock());
    record_input(journal, {.variables = input.variables, .pins = input.pins});
    return journal;
  }
  if (session.agent.source.empty() && !names_agent(input)) {
    throw bad_input(
        fmt::format("session {0} is an imported transcript; carry it on with `perdure resume {0} "
                    "--agent AGENT.toml`",
                    input.id));
  }
  if (!session.trusted && input.trust) {
    record(journal, Trusted{});
  }
  if (!session.trusted && !names_agent(input)) {
    throw bad_input(fmt::format(
        "session {0} came from a bundle, which names commands to run and where to send your key. "
        "Review them with `perdure show {0}`, then resume with --trust, or with --agent and an "
        "agent file of your own",
        input.id));
  }
  record(journal, Resumed{});
  journal.drain_inbox(wall_clock());
  record_input(journal, input);
  return journal;
}

void require_same_task(const Session& session, const std::string& agent, const Input& input) {
  if (session.origin.task_hash != task_hash(without_secrets(input, session.agent)) ||
      session.agent.name != agent) {
    throw bad_input(fmt::format(
        "session {0} exists, with another agent, task or variables; choose another --id, or send "
        "it a message with `perdure resume {0} MESSAGE`",
        input.id));
  }
}

Journal begin_session(const Place& place, Input input) {
  Definition definition = read_definition(input, input.variables);
  check_message(definition.agent, input);
  if (input.message.empty() && definition.steps.empty() && !input.history) {
    throw bad_input("give a task: after the agent file, or as - to read it from standard input");
  }
  input = without_secrets(std::move(input), definition.agent);
  input.id = input.id.empty() ? random_name(8) : input.id;
  check_new_id(input.id);
  Ownership owner = place.store->own(input.id);

  if (const std::optional<Log> log = open_log(*place.store, input.id)) {
    const Session existing = current_state(*log);
    require_same_task(existing, definition.agent.name, input);
    // A changed file neither takes a finished task up again, nor stands for trust in an import.
    const bool keeps_agent = existing.standing.status == Status::done || !existing.trusted;
    return resume_owned(place, std::move(owner),
                        {.id = input.id,
                         .agent_file = keeps_agent ? "" : input.agent_file,
                         .workspace = input.workspace,
                         .pins = input.pins,
                         .model = input.model,
                         .keeps_chosen_model = input.keeps_chosen_model,
                         .definition = keeps_agent ? std::nullopt : input.definition,
                         .caller = input.caller});
  }

  Journal journal(*place.store, std::move(owner), {});
  const WorkspaceSet workspace = choose_workspace(input, definition);
  record_start(journal, input, std::move(definition), workspace, task_hash(input));
  create_workspace(journal.session().workspace);
  return journal;
}

Journal resume_session(const Place& place, const Input& input) {
  static_cast<void>(find_session(place, input.id));
  refuse_child(input.id, "resume");
  return resume_owned(place, place.store->own(input.id), input);
}

Journal open_child(const Place& place, const Input& input, const WorkspaceSet& workspace,
                   bool trusted) {
  Ownership owner = place.store->own(input.id);
  if (!place.store->head(input.id)) {
    Journal journal(*place.store, std::move(owner), {});
    record_start(journal, input, *input.definition, workspace, {});
    return journal;
  }
  Journal journal = resume_owned(place, std::move(owner),
                                 {.id = input.id,
                                  .trust = trusted,
                                  .definition = input.definition,
                                  .scope_values = input.scope_values});
  if (journal.session().workspace != workspace) {
    record(journal, workspace);
  }
  return journal;
}

Queued queued_message(const Agent& agent, const Input& input) {
  check_message(agent, input);
  return {message_in(without_secrets(input, agent)), input.key};
}

}  // namespace perdure
