#include <algorithm>
#include <cerrno>
#include <filesystem>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "checkpoints/bundle/bundle.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/workspace/file_recorder.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/host/local_tools.hpp"
#include "runtime/service/transfer/transcript_export.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/workspace.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/net/s3.hpp"
#include "support/os/event_loop.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// Waits as an investigation does, but runs no check: the next owner will.
void await_processes(const OpenStore& storage, EventLoop& loop, const Journal& journal) {
  const Session& session = journal.session();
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
void await_contested_calls(EventLoop& loop, const Session& session, Milliseconds contested_at) {
  for (const Call& call : session.calls.open) {
    const Milliseconds left = contested_at + deadline_slack + call.timeout - wall_clock();
    if (call.state == CallState::interrupted && call.effect != Effect::none && left > 0 &&
        find_subagent(session.config.agent, call.tool) == nullptr) {
      log_warning(fmt::format("waiting {} for call {} of {}: its last owner may still be at work",
                              format_duration(left), call.id, call.tool));
      await<bool>(loop, [&](const auto& done) { return loop.after(left, [done] { done(true); }); });
    }
  }
}

// Its decisions go into the log, as the inbox does not travel.
void come_to_rest(const Requester& who, Journal& journal, const Ownership& root) {
  EventLoop loop;
  const Handle reporting = keep_reporting(who, loop);
  take_in_inbox(journal);
  await_contested_calls(loop, journal.session(),
                        std::max(root.contested_at, journal.owner().contested_at));
  if (is_trusted(journal.session())) {
    await_processes(who.storage, loop, journal);
  }
}

void record_workspace(const OpenStore& storage, Journal& journal) {
  const Session& session = journal.session();
  stop_borrowing(storage, session);
  finish_restoring(find_session(storage, journal.id()), session);
  if (!has_its_files(session)) {
    if (!storage.store->is_shared()) {
      log_warning(
          session.config.workspace.path +
          " is gone, empty or replaced, so the bundle has the files of the last checkpoint");
    }
    return;
  }
  const Secrets secrets = secrets_of(session.config.agent);
  std::optional<FilesRecorded> changes =
      FileRecorder(journal, storage.directory, secrets).changes();
  if (!changes) {
    return;
  }
  for (const std::string& name : secret_names(session.config.agent)) {
    if (!changes->changed.empty() && secret_value(secrets, name).empty()) {
      log_warning(
          name + " is not set, so files that changed since the last call were not searched for it");
    }
  }
  journal.record(std::move(*changes), wall_clock());
}

// Makes the logs of a session and its children all that a bundle needs: it waits for their calls'
// processes, and commits their inboxes and the workspace as it is.
// The path of a session that nobody trusts came in a bundle, so nothing is read from it.
void bring_up_to_date(const Requester& who, Journal& journal) {
  const OpenStore& storage = who.storage;
  const Session& session = journal.session();
  if (session.lifecycle.moved) {
    return;
  }
  bool child_can_go_on = false;
  for (const std::string& id : descendants(*storage.store, journal.id())) {
    const Log log = find_session(storage, id);
    Journal child(*storage.store, own_descendant(*storage.store, id), load_state(log));
    come_to_rest(who, child, journal.owner());
    child.commit();
    const Stopped& now = child.session().lifecycle.run_state;
    child_can_go_on = child_can_go_on ||
                      (!log.head.inbox.empty() && (now.decided || now.status == Status::cancelled));
  }
  come_to_rest(who, journal, journal.owner());
  // Workers take roots, and the child's inbox no longer tells them of it.
  if (Stopped standing = session.lifecycle.run_state;
      child_can_go_on && awaits_decision(standing)) {
    standing.decided = true;
    journal.record(std::move(standing), wall_clock());
  }
  if (is_trusted(session) && session.config.workspace.named) {
    record_workspace(storage, journal);
  }
  journal.commit();
}

GitPacks packs_of(const OpenStore& storage, const Log& log) {
  const Agent agent = load_state(log).config.agent;
  const Secrets secrets = secrets_of(agent);
  GitPacks packs = pack_for_export(log, secrets, storage.directory);
  for (const std::string& name : secret_names(agent)) {
    if (!packs.empty() && secret_value(secrets, name).empty()) {
      log_warning(name + " is not set, so Git's history was not searched for it");
    }
  }
  return packs;
}

void deliver(const Requester& who, const Endpoint& to, const std::function<void(int)>& write) {
  const std::string& target = to.name;
  if (std::error_code absent; is_s3_url(target)) {
    const Descriptor draft = temporary_file(who.storage.directory);
    write(draft.get());
    upload_to_s3(target, draft.get(), who.progress);
  } else if (to.descriptor >= 0 || fs::is_other(target, absent)) {
    // A pipe or a device is written to, and not replaced.
    const Descriptor stream(to.descriptor >= 0 ? fcntl(to.descriptor, F_DUPFD_CLOEXEC, 0)
                                               : open(target.c_str(), O_WRONLY | O_CLOEXEC));
    if (!stream) {
      throw system_failure("cannot write " + target);
    }
    write(stream.get());
    if (fsync(stream.get()) != 0 && errno != EINVAL) {  // Standard output may be a file.
      throw system_failure("cannot write " + target);
    }
  } else {
    replace_file(fs::weakly_canonical(fs::absolute(target)), 0600, write);
  }
}

bool has_inbox_entries(Store& store, const std::string& id) {
  return std::ranges::any_of(family_of(store, id), [&](const std::string& member) {
    return !store.head(member).value().inbox.empty();
  });
}

// Until this commit, senders are told that their entries are taken. So if one has come since the
// inboxes were drained, it starts again.
void bar(const Requester& who, Journal& journal, const Moved& move) {
  for (;;) {
    journal.drain_inbox(wall_clock());
    journal.record(move, wall_clock());
    journal.commit();
    if (!has_inbox_entries(*who.storage.store, journal.id())) {
      return;
    }
    journal.record(Reclaimed{random_name(12)}, wall_clock());
    bring_up_to_date(who, journal);
  }
}

// Taking a bar back is a commit too, and the disk may be full by then. The room is free once this
// is closed.
Descriptor reserve_room(const OpenStore& storage) {
  constexpr std::size_t room = 262'144;
  Descriptor file = temporary_file(storage.directory);
  write_all(file.get(), storage.directory, std::string(storage.url.empty() ? room : 0, '.'));
  return file;
}

void export_copy(const Requester& who, const ExportRequest& request) {
  const OpenStore& storage = who.storage;
  std::optional<Journal> journal;
  if (!storage.store->is_owned(request.session)) {
    Ownership owner = storage.store->own(request.session);
    journal.emplace(*storage.store, std::move(owner),
                    load_state(find_session(storage, request.session)));
    bring_up_to_date(who, *journal);
  }
  const Log log = find_session(storage, request.session);
  journal.reset();
  const GitPacks packs = packs_of(storage, log);
  deliver(who, request.target,
          [&](int file) { write_bundle(log, false, file, who.progress, packs); });
}

void export_bundle(const Requester& who, const ExportRequest& request) {
  if (!request.move) {
    export_copy(who, request);
    return;
  }
  Ownership owner = who.storage.store->own(request.session);
  Journal journal(*who.storage.store, std::move(owner),
                  load_state(find_session(who.storage, request.session)));
  if (!journal.session().lifecycle.move.ticket.empty()) {
    refuse_if_moved(journal.session(), journal.id());  // A server has it, or may yet take it.
  }
  export_moved(who, journal, {}, request.target);
}

}  // namespace

void lift_bar(Journal& journal) {
  journal.record(Reclaimed{random_name(12)}, wall_clock());
  journal.commit();
}

void export_moved(const Requester& who, Journal& journal, const Moved& move,
                  const Endpoint& target) {
  bring_up_to_date(who, journal);
  // Barred first, so that no crash leaves both the source and a bundle that can run. Writing the
  // bundle of a moved session again is the first way back from losing it.
  const bool bars = !journal.session().lifecycle.moved;
  Descriptor reserve;
  if (bars) {
    reserve = reserve_room(who.storage);
    bar(who, journal, move);
  }
  const Log log = find_session(who.storage, journal.id());
  bool is_written = false;
  try {
    const GitPacks packs = packs_of(who.storage, log);
    deliver(who, target, [&](int file) {
      write_bundle(log, true, file, who.progress, packs);
      is_written = true;
    });
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    const bool was_refused = ours != nullptr && ours->kind() == Error::Kind::bad_input;
    // A bundle for a server is still to be sent.
    if (bars && is_written && !was_refused && move.ticket.empty()) {
      throw Error(
          Error::Kind::failed,
          fmt::format("{}. The bundle may have arrived, so session {} stays moved: export it again",
                      error.what(), journal.id()));
    }
    if (bars) {
      reserve = {};
      lift_bar(journal);
    }
    throw;
  }
}

ExportResult export_session(const Requester& who, const ExportRequest& request) {
  const bool is_named = request.target.descriptor < 0;
  require_local(who, is_named);
  const Log log = find_session(who.storage, request.session);
  if (request.move && request.format != ExportFormat::bundle) {
    throw bad_input("only a bundle can carry a session on, so a move takes no other format");
  }
  const std::string& target = request.target.name;
  if (is_s3_url(target)) {
    check_s3_access(target);
  } else if (std::error_code absent; is_named && fs::is_directory(target, absent)) {
    throw bad_input(target + " is a directory; name a file to export to");
  }
  if (request.format == ExportFormat::bundle) {
    refuse_child(request.session, "export");
    export_bundle(who, request);
  } else {
    deliver(who, request.target, [&](int file) {
      write_transcript(log, request.format,
                       [&](std::string_view text) { write_all(file, target, text); });
    });
  }
  const SessionView now = view_session(who, {request.session});
  return {now.id, target, now.status, now.turn, now.files};
}

}  // namespace perdure
