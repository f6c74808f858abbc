#include "runtime/service/transfer/exporting.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "checkpoints/bundle/bundle.hpp"
#include "checkpoints/family.hpp"
#include "runtime/service/transfer/packing_up.hpp"
#include "runtime/service/transfer/transcript_export.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/hash.hpp"
#include "support/net/s3.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

std::string name_of_target(const ExportOptions& options) {
  return options.target.value_or("standard output");
}

void deliver(const OpenStore& storage, const ExportOptions& options,
             const std::function<void(int)>& write) {
  const std::string target = name_of_target(options);
  if (std::error_code absent; is_s3_url(target)) {
    const Descriptor draft = temporary_file(storage.directory);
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

bool has_letters(Store& store, const std::string& id) {
  return std::ranges::any_of(family_of(store, id), [&](const std::string& member) {
    return !store.head(member).value().inbox.empty();
  });
}

// Until this commit, senders are told that their letters are taken. So if one has come since the
// inboxes were drained, it starts again.
void bar(const OpenStore& storage, Journal& journal) {
  for (;;) {
    journal.drain_inbox(wall_clock());
    journal.record(Moved{}, wall_clock());
    journal.commit();
    if (!has_letters(*storage.store, journal.id())) {
      return;
    }
    journal.record(Reclaimed{random_name(12)}, wall_clock());
    bring_up_to_date(storage, journal);
  }
}

void export_bundle(const OpenStore& storage, const ExportOptions& options) {
  std::optional<Journal> journal;
  if (options.move || !storage.store->is_owned(options.id)) {
    Ownership owner = storage.store->own(options.id);
    const Log log = find_session(storage, options.id);
    journal.emplace(*storage.store, std::move(owner), load_state(log));
    bring_up_to_date(storage, *journal);
  }
  // Barred first, so that no crash leaves both the source and a bundle that can run. Writing the
  // bundle of a moved session again is the first way back from losing it.
  const bool bars = options.move && !journal->session().lifecycle.moved;
  if (bars) {
    bar(storage, *journal);
  }
  const Log log = find_session(storage, options.id);
  if (!options.move) {
    journal.reset();
  }
  bool is_written = false;
  try {
    deliver(storage, options, [&](int file) {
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

Json export_session(const OpenStore& storage, const ExportOptions& options) {
  const Log log = find_session(storage, options.id);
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
    export_bundle(storage, options);
  } else {
    const std::map<ExportFormat, decltype(&write_messages)> writers = {
        {ExportFormat::messages, write_messages},
        {ExportFormat::atif, write_atif},
        {ExportFormat::replay, write_recording}};
    deliver(storage, options, [&](int file) {
      writers.at(options.format)(log,
                                 [&](std::string_view text) { write_all(file, target, text); });
    });
  }
  const Session session = current_state(find_session(storage, options.id));
  return Json::Object{{"id", options.id},
                      {"file", target},
                      {"status", name_of(status_of(session))},
                      {"turn", session.turn},
                      {"files", files_report(session)}};
}

}  // namespace perdure
