#include "runtime/sessions/starting.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/own_workspaces.hpp"
#include "runtime/sessions/workspace.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

// `status` is what the session will have once its inbox is drained.
bool stays_over(const Session& session, Status status, const Input& input) {
  if (!input.message.empty() || input.history || input.has_sequel) {
    return false;
  }
  const bool may_bring_steps =
      names_agent(input) && is_trusted(session) && !session.config.agent.is_program;
  const bool is_undone =
      status == Status::failed && session.lifecycle.run_state.cause == StopCause::undone;
  return status == Status::cancelled || is_undone || (status == Status::done && !may_bring_steps);
}

void require_trusted_agent(const Session& session, const Input& input) {
  if (session.config.agent.source.empty() && !names_agent(input)) {
    throw bad_input(
        fmt::format("session {} is an imported transcript, and has no agent yet", input.id),
        ErrorCode::needs_agent, {{"session", input.id}});
  }
  if (!is_trusted(session) && !names_agent(input)) {
    throw bad_input(fmt::format("session {} came from a bundle or a damaged session, and names "
                                "commands to run and where to send your key",
                                input.id),
                    ErrorCode::session_untrusted, {{"session", input.id}});
  }
}

// What is left of an input when its task and variables are those that the session began with.
Input repeated(const Session& existing, const Input& input) {
  // A changed file neither takes a finished task up again, nor stands for trust in an import.
  const bool keeps_agent =
      existing.lifecycle.run_state.status == Status::done || !is_trusted(existing);
  // Repeating a command does not vouch for whatever has taken the workspace's place, and does not
  // take a session out of its own.
  const WorkspaceSet& workspace = existing.config.workspace;
  std::error_code absent;
  const bool keeps_workspace =
      is_kept_apart(existing) || input.workspace.find(user_placeholder) != std::string::npos ||
      (workspace.named && std::filesystem::equivalent(input.workspace, workspace.path, absent));
  return {.id = input.id,
          .agent_file = keeps_agent ? "" : input.agent_file,
          .workspace = keeps_workspace ? "" : input.workspace,
          .pins = input.pins,
          .model = input.model,
          .keeps_chosen_model = input.keeps_chosen_model,
          .definition = keeps_agent ? std::nullopt : input.definition,
          .caller = input.caller,
          .key = input.key,
          .functions = input.functions};
}

}  // namespace

Journal resume_owned(const OpenStore& storage, Ownership owner, const Input& input) {
  const Log log = find_session(storage, input.id);
  Journal journal(*storage.store, std::move(owner), load(log));
  const Session& session = journal.session();
  const Status status = log.head.inbox.empty() ? session.lifecycle.run_state.status
                                               : current_state(log).lifecycle.run_state.status;
  require_supplier(session, input);
  if (input.reclaim) {
    record_checked(journal, Reclaimed{random_name(12)});
  }
  refuse_if_moved(session, input.id);
  if (session.lifecycle.run_state.status == Status::running) {
    // As those who wrote to the inbox saw it.
    record_checked(journal, abandonment(session.lifecycle));
  }
  if (!is_trusted(session) && input.trust) {
    record_checked(journal, Trusted{});
  }
  if (stays_over(session, status, input)) {
    journal.drain_inbox(wall_clock());
    record_input(journal,
                 {.workspace = input.workspace, .variables = input.variables, .pins = input.pins});
    if (!input.workspace.empty()) {
      adopt_workspace(storage, journal);  // No run follows that would bring its files there.
    }
    return journal;
  }
  require_trusted_agent(session, input);
  if (const Status stored = status_of(session);
      input.is_woken &&
      (stored == Status::sleeping || stored == Status::waiting || stored == Status::interrupted)) {
    record_checked(journal, Woken{});
  } else {
    record_checked(journal, Resumed{input.message.empty() ? input.key : ""});
  }
  journal.drain_inbox(wall_clock());
  if (input.has_sequel && session.lifecycle.run_state.status == Status::cancelled) {
    record_checked(journal, Resumed{});  // The cancellation was still in the inbox.
  }
  record_input(journal, input);
  if (std::ranges::any_of(session.calls.open, goes_on_by_resuming)) {
    journal.commit();
    journal.record_inbox(find_session(storage, input.id).head.inbox, wall_clock());
  }
  return journal;
}

void require_same_task(const Session& session, const std::string& agent, const Input& input) {
  if (session.provenance.origin.task_hash !=
          task_hash(without_secrets(input, session.config.agent)) ||
      session.config.agent.name != agent) {
    throw bad_input(
        fmt::format("session {0} exists, with another agent, task or variables", input.id),
        ErrorCode::another_task, {{"session", input.id}});
  }
}

Journal begin_session(const OpenStore& storage, Input input) {
  Definition definition = read_definition(input, input.variables);
  check_message(definition.agent, input);
  if (input.message.empty() && definition.steps.empty() && !input.history &&
      !definition.agent.is_program) {
    throw bad_input(definition.agent.name + " has no steps, so it needs a task",
                    ErrorCode::no_task);
  }
  input = without_secrets(std::move(input), definition.agent);
  Ownership owner = own_root(*storage.store, input.id);

  if (const std::optional<Log> log = open_log(*storage.store, input.id)) {
    const Session existing = current_state(*log);
    require_same_task(existing, definition.agent.name, input);
    return resume_owned(storage, std::move(owner), repeated(existing, input));
  }

  Journal journal(*storage.store, std::move(owner), {});
  const WorkspaceSet workspace = choose_workspace(input, definition, user_in(input.variables));
  note_user_folders(storage, input.workspace.empty() ? definition.workspace : input.workspace);
  record_start(journal, input, std::move(definition), workspace);
  create_workspace(journal.session().config.workspace);
  return journal;
}

Journal open_child(const OpenStore& storage, const Input& input, const WorkspaceSet& workspace,
                   bool trusted) {
  Ownership owner = storage.store->own(input.id);
  if (!storage.store->head(input.id)) {
    Journal journal(*storage.store, std::move(owner), {});
    record_start(journal, input, *input.definition, workspace);
    return journal;
  }
  Journal journal = resume_owned(storage, std::move(owner),
                                 {.id = input.id,
                                  .variables = input.variables,
                                  .trust = trusted,
                                  .definition = input.definition,
                                  .scope_values = input.scope_values,
                                  .is_woken = input.is_woken});
  if (journal.session().config.workspace != workspace) {
    record_checked(journal, workspace);
  }
  return journal;
}

}  // namespace perdure
