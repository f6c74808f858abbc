#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "checkpoints/workspace/file_recorder.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/host/local_tools.hpp"
#include "runtime/service/transfer/parts.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/workspace.hpp"
#include "support/log.hpp"
#include "support/os/event_loop.hpp"

namespace perdure {
namespace {

// Waits as an investigation does, but runs no check: the next owner will.
void await_processes(const OpenStore& storage, const Journal& journal) {
  const Session& session = journal.session();
  EventLoop loop;
  Pool pool(loop, 1);
  HttpClient http(loop);
  const auto tools = local_tools(loop, pool, http,
                                 {.workspace = session.config.workspace.path,
                                  .lock_file = call_locks(storage, journal.owner()),
                                  .servers = session.config.agent.servers});
  for (const Call& call : session.calls.open) {
    const Tool* tool = find_tool(session.config.agent, call.tool);
    if (call.state == CallState::interrupted && tool != nullptr && is_local(*tool)) {
      Tool unchecked = as_attempted(*tool, call);
      unchecked.check = {};
      const Invocation invocation{journal.id(), call.id, call.arguments, call.started_at};
      await<Finding>(
          loop, [&](const auto& done) { return tools->investigate(unchecked, invocation, done); });
    }
  }
}

// A frozen owner's call may be at work on another machine. The bundle cannot say so.
void await_contested_calls(const Session& session, Milliseconds contested_at) {
  for (const Call& call : session.calls.open) {
    const Milliseconds left = contested_at + deadline_slack + call.timeout - wall_clock();
    if (call.state == CallState::interrupted && call.effect != Effect::none && left > 0 &&
        find_subagent(session.config.agent, call.tool) == nullptr) {
      log_warning(fmt::format("waiting {} for call {} of {}: its last owner may still be at work",
                              format_duration(left), call.id, call.tool));
      std::this_thread::sleep_for(std::chrono::milliseconds(left));
    }
  }
}

// Its decisions go into the log, as the inbox does not travel.
void come_to_rest(const OpenStore& storage, Journal& journal, const Ownership& root) {
  take_in_inbox(journal);
  await_contested_calls(journal.session(),
                        std::max(root.contested_at, journal.owner().contested_at));
  if (is_trusted(journal.session())) {
    await_processes(storage, journal);
  }
}

}  // namespace

// The path of a session that nobody trusts came in a bundle, so nothing is read from it.
void bring_up_to_date(const OpenStore& storage, Journal& journal) {
  const Session& session = journal.session();
  if (session.lifecycle.moved) {
    return;
  }
  bool child_can_go_on = false;
  for (const std::string& id : descendants(*storage.store, journal.id())) {
    const Log log = find_session(storage, id);
    Journal child(*storage.store, own_descendant(*storage.store, id), load_state(log));
    come_to_rest(storage, child, journal.owner());
    child.commit();
    const Stopped& now = child.session().lifecycle.run_state;
    child_can_go_on = child_can_go_on ||
                      (!log.head.inbox.empty() && (now.decided || now.status == Status::cancelled));
  }
  come_to_rest(storage, journal, journal.owner());
  // Workers take roots, and the child's inbox no longer tells them of it.
  if (Stopped standing = session.lifecycle.run_state;
      child_can_go_on && awaits_decision(standing)) {
    standing.decided = true;
    journal.record(std::move(standing), wall_clock());
  }
  if (std::error_code gone; is_trusted(session) && session.config.workspace.named &&
                            std::filesystem::is_directory(session.config.workspace.path, gone) &&
                            !is_another_directory(storage, session)) {
    const Secrets secrets = secrets_of(session.config.agent);
    if (auto changes = FileRecorder(journal, storage.directory, secrets).changes()) {
      for (const std::string& name : secret_names(session.config.agent)) {
        if (!changes->changed.empty() && secret_value(secrets, name).empty()) {
          log_warning(
              name +
              " is not set, so files that changed since the last call were not searched for it");
        }
      }
      journal.record(std::move(*changes), wall_clock());
    }
  }
  journal.commit();
}

}  // namespace perdure
