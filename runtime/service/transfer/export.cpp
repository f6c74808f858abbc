#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "checkpoints/bundle/bundle.hpp"
#include "checkpoints/family.hpp"
#include "runtime/service/transfer/parts.hpp"
#include "support/hash.hpp"
#include "support/net/s3.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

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
void bar(const OpenStore& storage, Journal& journal) {
  for (;;) {
    journal.drain_inbox(wall_clock());
    journal.record(Moved{}, wall_clock());
    journal.commit();
    if (!has_inbox_entries(*storage.store, journal.id())) {
      return;
    }
    journal.record(Reclaimed{random_name(12)}, wall_clock());
    bring_up_to_date(storage, journal);
  }
}

void export_bundle(const Requester& who, const ExportRequest& request) {
  const OpenStore& storage = who.storage;
  std::optional<Journal> journal;
  if (request.move || !storage.store->is_owned(request.session)) {
    Ownership owner = storage.store->own(request.session);
    const Log log = find_session(storage, request.session);
    journal.emplace(*storage.store, std::move(owner), load_state(log));
    bring_up_to_date(storage, *journal);
  }
  // Barred first, so that no crash leaves both the source and a bundle that can run. Writing the
  // bundle of a moved session again is the first way back from losing it.
  const bool bars = request.move && !journal->session().lifecycle.moved;
  if (bars) {
    bar(storage, *journal);
  }
  const Log log = find_session(storage, request.session);
  if (!request.move) {
    journal.reset();
  }
  bool is_written = false;
  try {
    deliver(who, request.target, [&](int file) {
      write_bundle(log, request.move, file, who.progress);
      is_written = true;
    });
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    const bool was_refused = ours != nullptr && ours->kind() == Error::Kind::bad_input;
    if (bars && is_written && !was_refused) {
      throw Error(
          Error::Kind::failed,
          fmt::format("{}. The bundle may have arrived, so session {} stays moved: export it again",
                      error.what(), request.session));
    }
    if (bars) {
      journal->record(Reclaimed{random_name(12)}, wall_clock());
      journal->commit();
    }
    throw;
  }
}

}  // namespace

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
    const std::map<ExportFormat, decltype(&write_messages)> writers = {
        {ExportFormat::messages, write_messages},
        {ExportFormat::atif, write_atif},
        {ExportFormat::replay, write_recording}};
    deliver(who, request.target, [&](int file) {
      writers.at(request.format)(log,
                                 [&](std::string_view text) { write_all(file, target, text); });
    });
  }
  const SessionView now = view_session(who, {request.session});
  return {now.id, target, now.status, now.turn, now.files};
}

}  // namespace perdure
