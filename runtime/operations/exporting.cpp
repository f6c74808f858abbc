#include "runtime/operations/exporting.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <map>
#include <thread>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "checkpoints/bundle.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/file_recorder.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/operations/awaiting.hpp"
#include "runtime/operations/input_events.hpp"
#include "runtime/operations/session_report.hpp"
#include "runtime/operations/session_state.hpp"
#include "runtime/operations/takeover.hpp"
#include "runtime/operations/transcript_export.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/s3.hpp"
#include "tools/local_tools.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

std::string name_of_target(const ExportOptions& options) {
  return options.target.value_or("standard output");
}

void deliver(const Place& place, const ExportOptions& options,
             const std::function<void(int)>& write) {
  const std::string target = name_of_target(options);
  if (std::error_code absent; is_s3_url(target)) {
    const Descriptor draft = temporary_file(place.directory);
    write(draft.get());
    upload_to_s3(target, draft.get(), options.progress);
  } else if (!options.target || fs::is_other(target, absent)) {
    // A pipe or a device is written to, and not replaced.
    const Descriptor stream(options.target ? open(target.c_str(), O_WRONLY | O_CLOEXEC)
                                           : dup(STDOUT_FILENO));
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

// Waits as an investigation does, but runs no check: the next owner will.
void await_processes(const Place& place, const Journal& journal) {
  const Session& session = journal.session();
  EventLoop loop;
  HttpClient http(loop);
  const auto tools = local_tools(loop, http,
                                 {.workspace = session.workspace.path,
                                  .lock_file = call_locks(place, journal.owner()),
                                  .servers = session.agent.servers});
  for (const Call& call : session.calls) {
    const Tool* tool = find_tool(session.agent, call.tool);
    if (call.stage == Stage::interrupted && tool != nullptr && is_local(*tool)) {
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
  for (const Call& call : session.calls) {
    const Milliseconds left = contested_at + deadline_slack + call.timeout - wall_clock();
    if (call.stage == Stage::interrupted && call.effect != Effect::none && left > 0 &&
        find_subagent(session.agent, call.tool) == nullptr) {
      log_warning(fmt::format("waiting {} for call {} of {}: its last owner may still be at work",
                              format_duration(left), call.id, call.tool));
      std::this_thread::sleep_for(std::chrono::milliseconds(left));
    }
  }
}

// Its decisions go into the log, as the inbox does not travel.
void come_to_rest(const Place& place, Journal& journal, const Ownership& root) {
  take_in_letters(journal);
  await_contested_calls(journal.session(),
                        std::max(root.contested_at, journal.owner().contested_at));
  if (journal.session().trusted) {
    await_processes(place, journal);
  }
}

// The path of a session that nobody trusts came in a bundle, so nothing is read from it.
void bring_up_to_date(const Place& place, Journal& journal) {
  const Session& session = journal.session();
  if (session.moved) {
    return;
  }
  bool child_can_go_on = false;
  for (const std::string& id : descendants(*place.store, journal.id())) {
    const Log log = find_session(place, id);
    Journal child(*place.store, own_descendant(*place.store, id), load_state(log));
    come_to_rest(place, child, journal.owner());
    child.commit();
    const Stopped& now = child.session().standing;
    child_can_go_on = child_can_go_on ||
                      (!log.head.inbox.empty() && (now.decided || now.status == Status::cancelled));
  }
  come_to_rest(place, journal, journal.owner());
  // Workers take roots, and the child's letter no longer tells them of it.
  if (Stopped standing = session.standing;
      child_can_go_on && standing.status == Status::waiting && standing.limit == Limit::none) {
    standing.decided = true;
    journal.record(std::move(standing), wall_clock());
  }
  if (std::error_code gone; session.trusted && session.workspace.named &&
                            fs::is_directory(session.workspace.path, gone) &&
                            !is_another_directory(place, session)) {
    const Secrets secrets = secrets_of(session.agent);
    if (auto changes = FileRecorder(journal, place.directory, secrets).changes()) {
      for (const std::string& name : secret_names(session.agent)) {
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

bool has_letters(Store& store, const std::string& id) {
  return std::ranges::any_of(family_of(store, id), [&](const std::string& member) {
    return !store.head(member).value().inbox.empty();
  });
}

// Until this commit, senders are told that their letters are taken. So if one has come since the
// inboxes were drained, it starts again.
void bar(const Place& place, Journal& journal) {
  for (;;) {
    journal.drain_inbox(wall_clock());
    journal.record(Moved{}, wall_clock());
    journal.commit();
    if (!has_letters(*place.store, journal.id())) {
      return;
    }
    journal.record(Reclaimed{random_name(12)}, wall_clock());
    bring_up_to_date(place, journal);
  }
}

void export_bundle(const Place& place, const ExportOptions& options) {
  std::optional<Journal> journal;
  if (options.move || !place.store->is_owned(options.id)) {
    Ownership owner = place.store->own(options.id);
    const Log log = find_session(place, options.id);
    journal.emplace(*place.store, std::move(owner), load_state(log));
    bring_up_to_date(place, *journal);
  }
  // Barred first, so that no crash leaves both the source and a bundle that can run. Writing the
  // bundle of a moved session again is the first way back from losing it.
  const bool bars = options.move && !journal->session().moved;
  if (bars) {
    bar(place, *journal);
  }
  const Log log = find_session(place, options.id);
  if (!options.move) {
    journal.reset();
  }
  bool is_written = false;
  try {
    deliver(place, options, [&](int file) {
      write_bundle(log, options.move, file, options.progress);
      is_written = true;
    });
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    const bool was_refused = ours != nullptr && ours->kind() == Error::Kind::bad_input;
    if (bars && is_written && !was_refused) {
      throw Error(
          Error::Kind::failed,
          fmt::format("{}. The bundle may have arrived, so session {} stays moved: export it again",
                      error.what(), options.id));
    }
    if (bars) {
      journal->record(Reclaimed{random_name(12)}, wall_clock());
      journal->commit();
    }
    throw;
  }
}

}  // namespace

Json export_session(const Place& place, const ExportOptions& options) {
  const Log log = find_session(place, options.id);
  if (options.move && options.format != ExportFormat::bundle) {
    throw bad_input("only a bundle can carry a session on, so --move takes no other --format");
  }
  const std::string target = name_of_target(options);
  if (is_s3_url(target)) {
    check_s3_access(target);
  } else if (std::error_code absent; options.target && fs::is_directory(target, absent)) {
    throw bad_input(target + " is a directory; name a file to export to");
  }
  if (options.format == ExportFormat::bundle) {
    refuse_child(options.id, "export");
    export_bundle(place, options);
  } else {
    const std::map<ExportFormat, decltype(&write_messages)> writers = {
        {ExportFormat::messages, write_messages},
        {ExportFormat::atif, write_atif},
        {ExportFormat::replay, write_recording}};
    deliver(place, options, [&](int file) {
      writers.at(options.format)(log,
                                 [&](std::string_view text) { write_all(file, target, text); });
    });
  }
  const Session session = current_state(find_session(place, options.id));
  return Json::Object{{"id", options.id},
                      {"file", target},
                      {"status", name_of(status_of(session))},
                      {"turn", session.turn},
                      {"files", files_report(session)}};
}

}  // namespace perdure
