#include "runtime/sessions/input_events.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <vector>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/reader.hpp"
#include "checkpoints/store.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "runtime/agent/agent_file.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/table.hpp"
#include "runtime/context/packer.hpp"
#include "runtime/context/prompt.hpp"
#include "runtime/context/skills.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/transcript_import.hpp"
#include "runtime/sessions/workspace.hpp"
#include "state/definition/template.hpp"
#include "state/definition/waits.hpp"
#include "state/session.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/os/files.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// At the next run an empty directory gets the session's files, and any other is taken as the user
// has prepared it. Naming the source of its copy again, as a script would, leaves it in that copy.
void change_workspace(Journal& journal, WorkspaceSet workspace) {
  const Session& session = journal.session();
  const WorkspaceSet& before = session.config.workspace;
  if (workspace.path == before.source && is_trusted(session) && session.config.placed_here) {
    return;
  }
  create_workspace(workspace);
  if (workspace.path == before.path && workspace.named == before.named &&
      session.config.placed_here) {
    if (identity_of(workspace.path) == session.work.files.directory) {
      return;
    }
    workspace = before;
  }
  workspace.source = is_borrowing(session) && session.config.placed_here ? before.source : "";
  record_checked(journal, std::move(workspace));
}

// Another machine may have the agent file, and so the workspace that it names, at another path.
void follow_source(Journal& journal, const Definition& definition) {
  WorkspaceSet workspace = journal.session().config.workspace;
  if (is_borrowing(journal.session()) && identity_of(workspace.source) == 0 &&
      identity_of(definition.workspace) != 0) {
    workspace.source = named_workspace(definition.workspace).path;
    record_checked(journal, std::move(workspace));
  }
}

void record_work(Journal& journal, const Input& input, const Variables& defaults,
                 StepsPlanned plan) {
  Variables variables = defaults;
  assign(variables, input.variables);
  if (!variables.empty()) {
    record_checked(journal, VariablesSet{std::move(variables), Setter::caller});
  }
  for (const std::string& pin : input.pins) {
    if (!is_pinned(journal.session(), pin)) {
      record_checked(journal, Pinned{pin});
    }
  }
  if (plan != StepsPlanned()) {
    record_checked(journal, std::move(plan));
  }
}

// The role keeps the values that it had, unless the user gives others.
AgentSet with_role(const Session& session, Definition definition, const Input& input,
                   Variables scope_values) {
  Agent& agent = definition.agent;
  Variables known = session.work.variables;
  assign(known, session.config.role_values);
  assign(known, definition.defaults);
  assign(known, input.variables);
  Variables values;
  for (const std::string& path : placeholders(agent.role.text)) {
    const Variable* variable = variable_of(path, known);
    if (variable != nullptr && find_variable(values, variable->name) == nullptr) {
      assign(values, {*variable});
    }
  }
  auto [role, unfilled] = expand(agent.role.text, values);
  // A role that an earlier release stored may hold braces which that release left as they were.
  if (!session.config.role.starts_with(role)) {
    throw_if_refused(unfilled, "in the role, ");
  }
  for (const std::string& more :
       {describe_skills(agent), agent.instructions, answer_instructions(agent)}) {
    role += more.empty() || role.empty() ? more : "\n\n" + more;
  }
  return {std::move(agent), std::move(role), std::move(values), std::move(scope_values)};
}

void record_agent(Journal& journal, Definition definition, const Input& input,
                  Variables scope_values) {
  const Configuration& config = journal.session().config;
  AgentSet set =
      with_role(journal.session(), std::move(definition), input, std::move(scope_values));
  if (set.agent != config.agent || set.role != config.role ||
      set.scope_values != config.scope_values) {
    record_checked(journal, std::move(set));
  }
}

Role with_values_checked(Role role, const Session& session, const Input& input) {
  for (const std::string& used : placeholders(role.text)) {
    if (variable_of(used, session.work.variables) == nullptr &&
        variable_of(used, input.variables) == nullptr) {
      const std::string name = first_name(used);
      throw bad_input(fmt::format("{0}: the variable '{1}' has no value", input.role_file, name),
                      ErrorCode::missing_variable, {{"variable", name}});
    }
  }
  return role;
}

// A caller's tools are run by the caller, so none that a bundle calls so can run anything here.
Caller caller_of(const Agent& agent) {
  Caller caller{{}, agent.instructions, agent.caller_schema, agent.sampling, agent.reviews_answer};
  caller.user = agent.supplier;
  std::ranges::copy_if(agent.tools, std::back_inserter(caller.tools), [](const Tool& tool) {
    return tool.from_caller && (tool.kind == ToolKind::function || tool.kind == ToolKind::question);
  });
  return caller;
}

// A session stays with its fallback for as long as the file names the same models.
void keep_fallback(Agent& agent, const Agent& before) {
  if (before.fell_back == 0 || !agent.model || agent.fallbacks.size() < before.fell_back) {
    return;
  }
  Agent moved = agent;
  while (moved.fell_back < before.fell_back) {
    fall_back(moved);
  }
  if (moved.model == before.model && moved.fallbacks == before.fallbacks) {
    agent = std::move(moved);
  }
}

// As the session would have it, with its variables and the tools that its servers have listed.
Definition definition_for(const Session& session, Input input) {
  Variables known = session.work.variables;
  assign(known, input.variables);
  if (is_vouched_for(session) && !input.caller) {
    input.caller = caller_of(session.config.agent);
  }
  Definition definition = read_definition(input, known);
  keep_listed_tools(definition.agent, session);
  return definition;
}

struct Change {
  Definition definition;
  StepsPlanned plan;
};

// A session that nobody trusts keeps nothing of its own that could run, nor a path that it named.
Change change_agent(Journal& journal, const Input& input, const FamilyPast& past) {
  const Session& session = journal.session();
  require_supplier(session, input);
  Definition definition = definition_for(session, input);
  if (definition.agent.is_program != session.config.agent.is_program) {
    throw bad_input("a session cannot pass between an agent and an outside program");
  }
  if (definition.agent.is_program && is_trusted(session)) {
    Definition kept{session.config.agent};
    kept.agent.name = definition.agent.name;
    return {std::move(kept)};
  }
  if (is_trusted(session) && session.config.agent.model_is_chosen && input.keeps_chosen_model &&
      input.model == ModelOverride() && definition.agent.name == session.config.agent.name) {
    definition.agent.model = session.config.agent.model;
    definition.agent.fallbacks = session.config.agent.fallbacks;
    definition.agent.fell_back = session.config.agent.fell_back;
    definition.agent.model_is_chosen = true;
    throw_if_refused(check_prices(definition.agent), "the session has a model of its own, and ");
  }
  if (input.model == ModelOverride()) {
    keep_fallback(definition.agent, session.config.agent);
  }
  StepsPlanned plan = steps_after_change(past, journal.id(), session, definition);
  check_open_subagents(past, journal.id(), session, definition.agent);

  if (session.config.agent.source.empty()) {
    exclude_secrets(journal, secrets_of(definition.agent));
  }
  const bool is_foreign = !is_trusted(session) || session.config.agent.source.empty();
  if (!is_trusted(session)) {
    record_checked(journal, Trusted{.calls = false});
  }
  if (is_foreign && !session.config.placed_here) {
    const std::string user = user_in(input.variables);
    change_workspace(journal,
                     choose_workspace(input, definition, user.empty() ? session.work.user : user));
  }
  follow_source(journal, definition);
  return {std::move(definition), std::move(plan)};
}

// A subagent's variables hold what its parent's model wrote.
Variables given_values(Variables earlier, const Input& input) {
  assign(earlier, is_child(input.id) ? input.scope_values : input.variables);
  return earlier;
}

// The scopes of a session with a user are that user's, and never those of a default that others
// share. The name in a bundle that nobody has reviewed has to be given again.
Variables scope_values_after(const Session& session, const Agent& agent, Variables given,
                             bool is_reviewed) {
  if (!session.work.user.empty() && find_variable(given, "user") == nullptr) {
    if (!is_reviewed && std::ranges::count(scope_placeholders(agent), "user") > 0) {
      throw bad_input("the agent's scopes need a value for 'user' from you, and not from a bundle",
                      ErrorCode::missing_variable, {{"variable", "user"}});
    }
    given.push_back({"user", serialize(session.work.user)});
  }
  return scope_values_for(agent, given);
}

// The session's own, with the input's model.
Definition keep_agent(const Session& session, const Input& input) {
  Definition definition{session.config.agent};
  override_model(definition.agent, input.model);
  definition.agent.model_is_chosen =
      session.config.agent.model_is_chosen || input.model != ModelOverride();
  return definition;
}

// The knowledge zone stays as it is until a fold, so what is new goes just before the next input.
void record_changes(Journal& journal, const Input& input, Change change, Variables scope_values) {
  auto& [definition, plan] = change;
  const Session& session = journal.session();
  const std::size_t room =
      session.config.agent.model ? budget_of(session, session.config.agent.context).limit / 4 : 0;
  const std::string work_before = describe_work(session, room);
  record_work(journal, input, definition.defaults, std::move(plan));
  record_agent(journal, std::move(definition), input, std::move(scope_values));
  if (std::string work = describe_work(session, room);
      session.config.agent.model && work != work_before &&
      session.context.window.gather_due == Refresh::none) {
    record_checked(journal, Queued{{Speaker::runtime, std::move(work)}});
  }
}

// This store does not learn what a session does after its move, so its ledger could not hold back a
// repeat. The refusal does not name that session, which may be a stranger's.
std::string resembled_family(Store& store, const Input& input) {
  const std::optional<Log> log =
      input.resembles.empty() ? std::nullopt : open_log(store, input.resembles);
  const Session resembled = log ? load_state(*log) : Session();
  if (resembled.lifecycle.moved) {
    throw Error(Error::Kind::owned,
                "this request may repeat one whose session has moved; send it where that went");
  }
  return resembled.provenance.family;
}

}  // namespace

void record_checked(Journal& journal, Event event) {
  throw_if_refused(validate_event(journal.session(), event));
  journal.record(std::move(event), wall_clock());
}

void take_in_inbox(Journal& journal) {
  if (journal.session().lifecycle.run_state.status == Status::running) {
    journal.record(abandonment(journal.session().lifecycle), wall_clock());
  }
  journal.drain_inbox(wall_clock());
}

void record_start(Journal& journal, const Input& input, Definition definition,
                  const WorkspaceSet& workspace) {
  record_checked(journal, Began{input.nonce.empty() ? random_name(12) : input.nonce,
                                is_child(input.id) ? "" : task_hash(input), input.key,
                                resembled_family(journal.store(), input)});
  record_checked(journal, workspace);
  record_work(journal, input, definition.defaults, {std::move(definition.steps)});
  Variables scope_values = scope_values_for(definition.agent, given_values({}, input));
  record_agent(journal, std::move(definition), input, std::move(scope_values));
  if (input.history) {
    record_history(journal, *input.history);
  } else if (journal.session().config.agent.model) {
    record_checked(journal, message_in(input));
    record_checked(journal, open_context(journal.session()));
  }
}

void record_input(Journal& journal, const Input& input) {
  record_input(journal, input, past_in_store(journal));
}

Role read_role(const std::string& path) {
  Role role{std::filesystem::path(path).filename(),
            saved_text(read_file(path, max_message_bytes), path)};
  check_template(role.text);
  return role;
}

AgentSet agent_after(const Session& session, Input input, const std::optional<Role>& role) {
  const bool is_named = names_agent(input);
  input.caller = caller_of(session.config.agent);
  Definition definition = is_named ? definition_for(session, input) : keep_agent(session, input);
  if (role) {
    definition.agent.role = with_values_checked(*role, session, input);
  }
  return with_role(session, std::move(definition), input, session.config.scope_values);
}

void record_input(Journal& journal, const Input& input, const FamilyPast& past) {
  const Session& session = journal.session();
  // With an agent of one's own, nobody has reviewed the scopes that a bundle names.
  const bool is_reviewed = is_vouched_for(session) || !names_agent(input);
  Variables earlier = is_reviewed ? session.config.scope_values : Variables();
  Change change =
      names_agent(input) ? change_agent(journal, input, past) : Change{keep_agent(session, input)};
  Definition& definition = change.definition;
  std::erase_if(earlier, [&](const Variable& value) {
    return find_variable(definition.defaults, value.name) != nullptr;
  });
  if (!input.role_file.empty()) {
    definition.agent.role = with_values_checked(read_role(input.role_file), session, input);
  }
  check_message(definition.agent, input);
  const Input clean = without_secrets(input, definition.agent);
  Variables scope_values =
      scope_values_after(session, definition.agent, given_values(earlier, clean), is_reviewed);
  if (!input.workspace.empty()) {
    change_workspace(journal, named_workspace(input.workspace));
  }
  record_changes(journal, clean, std::move(change), std::move(scope_values));
  if (input.history) {
    record_history(journal, *input.history);
  }
  if (!clean.message.empty()) {
    record_checked(journal, Queued{message_in(clean), input.key});
  }
}

}  // namespace perdure
