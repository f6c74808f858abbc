#include "runtime/operations/importing.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <ranges>

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoints/bundle.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/file_recorder.hpp"
#include "runtime/operations/starting.hpp"
#include "runtime/operations/transcript_import.hpp"
#include "runtime/operations/workspace.hpp"
#include "support/hash.hpp"
#include "support/s3.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t max_source_bytes = std::uint64_t{72} << 30U;

// A bundle is read twice: nothing is written until all of it has been checked.
Descriptor rereadable(const Place& place, const ImportOptions& options, const std::string& name) {
  if (is_s3_url(options.source)) {
    Descriptor copy = temporary_file(place.directory);
    download_from_s3(options.source, copy.get(), max_source_bytes, options.progress);
    return copy;
  }
  Descriptor source =
      options.source == "-" ? Descriptor(dup(STDIN_FILENO)) : open_to_read(options.source);
  struct stat status{};
  if (fstat(source.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    return source;
  }
  Descriptor copy = temporary_file(place.directory);
  read_pieces(source.get(), name, max_source_bytes,
              [&](std::string_view piece) { write_all(copy.get(), "a temporary file", piece); });
  return copy;
}

// Refuses what can be neither that nor a bundle, which starts as zstd does or as tar does.
bool is_transcript(int file, const std::string& name) {
  std::array<char, 256> start{};
  const ssize_t count = pread(file, start.data(), start.size(), 0);
  const std::string text =
      as_typed({start.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))});
  if (trim(text).starts_with('[') || trim(text).starts_with('{')) {
    return true;
  }
  if (!text.starts_with("\x28\xb5\x2f\xfd") && text.find('\0') == std::string::npos) {
    throw bad_input(
        fmt::format("{} is {}. Nothing was imported", name,
                    text.empty() ? "empty" : "neither a bundle nor a transcript in JSON"));
  }
  return false;
}

// What arriving and looking add to a log. A continuation from elsewhere may take its place.
bool is_bookkeeping(const Event& event) {
  constexpr std::array types = {Imported::type,      Trusted::type,       WorkspaceSet::type,
                                FilesRecorded::type, Resumed::type,       Stopped::type,
                                ApprovalAsked::type, WindowLearned::type, WorkspaceSeen::type,
                                ToolsListed::type};
  return std::ranges::count(types, type_of(event)) > 0;
}

// How a bundle's log stands to the one that the store has under the same id.
struct Comparison {
  std::optional<Ownership> owner;
  std::optional<Log> local;
  std::vector<std::uint64_t> local_sums;
  Seq local_work = 0;  // Its last event that is not bookkeeping.
  Seq common = 0;
  int common_turn = 0;
  Seq last = 0;  // In the bundle.
};

std::uint64_t sum_of(const Entry& entry) { return checksum(serialize(encode(entry))); }

Comparison open_comparison(Store& store, Ownership owner) {
  Comparison against{.local = open_log(store, owner.session)};
  against.owner = std::move(owner);
  if (against.local) {
    scan(*against.local, {1, against.local->head.seq}, [&](const Entry& entry, std::size_t) {
      against.local_sums.push_back(sum_of(entry));
      against.local_work = is_bookkeeping(entry.event) ? against.local_work : entry.seq;
      return true;
    });
  }
  return against;
}

void compare(Comparison& against, const Entry& entry) {
  against.last = entry.seq;
  if (entry.seq == against.common + 1 && entry.seq <= against.local_sums.size() &&
      against.local_sums[against.common] == sum_of(entry)) {
    against.common = entry.seq;
    against.common_turn = entry.turn;
  }
}

bool is_known(const Comparison& against) { return against.common == against.last; }

using Children = std::map<std::string, Comparison>;  // By their names in the bundle.

BundleContents check_bundle(const Place& place, const ImportOptions& options, int file,
                            const std::string& name, Comparison& against, Children& children) {
  Store& store = *place.store;
  const auto open_local = [&](const std::string& own_id) {
    const std::string& id = options.id.empty() ? own_id : options.id;
    check_new_id(id);
    against = open_comparison(store, store.own(id));
  };
  const auto compare_child = [&](const std::string& child, const Entry& entry) {
    if (entry.seq == 1) {
      const std::string id = child_id(against.owner->session, child);
      check_session_id(id);
      children[child] = open_comparison(store, own_descendant(store, id));
    }
    compare(children[child], entry);
  };
  return read_bundle(
      file, name,
      {open_local, [&](const Entry& entry) { compare(against, entry); },
       [](const auto&, auto, Seq) {},
       [&](std::uint64_t done, std::uint64_t all) { options.progress(done, 2 * all); },
       compare_child});
}

Error divergence(const Comparison& against) {
  const std::string& id = against.local->id;
  return bad_input(fmt::format(
      "{1}, so nothing was imported. To keep both, import it under another --id; to keep only the "
      "bundle's, first run `perdure delete {0}`",
      id,
      against.common == 0
          ? fmt::format("this store has another session named {}", id)
          : fmt::format("session {} has gone on both here and in the bundle since turn {}", id,
                        against.common_turn)));
}

// The bundle's own path is foreign input, so it is used only if nothing has to be written there.
WorkspaceSet choose_workspace(const ImportOptions& options, const BundleContents& bundle,
                              const std::string& id, const std::optional<Session>& local) {
  const WorkspaceSet& recorded = bundle.session.workspace;
  if (!options.workspace.empty()) {
    return named_workspace(options.workspace);
  }
  if (local && local->workspace.named == recorded.named &&
      (local->trusted || local->placed_here || !recorded.named)) {
    return local->workspace;
  }
  std::error_code absent;
  if (!recorded.named || (fs::is_directory(recorded.path, absent) &&
                          !FileRestorer(recorded.path, bundle.files, {}).has_work())) {
    return recorded;
  }
  return named_workspace(id);
}

Journal journal_from_snapshot(const Place& place, Comparison& against) {
  Session start;
  if (against.local) {
    const Session common = load_state(*against.local, against.common, against.common_turn);
    start = load_state(*against.local, common.snapshot_point, against.common_turn);
  }
  Journal journal(*place.store, *against.owner, std::move(start));
  journal.rewrite(against.local ? against.local->head.seq : 0);
  return journal;
}

ImportResult import_bundle(const Place& place, const ImportOptions& options, int file,
                           const std::string& name) {
  Comparison against;
  Children children;
  const BundleContents bundle = check_bundle(place, options, file, name, against, children);
  const std::string id = against.owner->session;
  if (is_known(against)) {
    return {id, Arrival::known};
  }
  const auto has_gone_on = [](const Comparison& log) { return log.common < log.local_work; };
  if (has_gone_on(against) ||
      (against.local && std::ranges::any_of(children | std::views::values, has_gone_on))) {
    throw divergence(against);
  }
  const std::optional<Session> local =
      against.local ? std::optional(current_state(*against.local)) : std::nullopt;
  const WorkspaceSet workspace = choose_workspace(options, bundle, id, local);
  const bool same_place = local && local->workspace == workspace;
  std::optional<FileRestorer> files;
  if (workspace.named) {
    // What was recorded here since the logs parted is about to be dropped, so it is no safe base.
    files.emplace(workspace.path, bundle.files,
                  same_place ? manifest_at(*against.local, against.common) : Manifest());
    refuse_conflicts(*files, workspace);
  }

  try {
    Journal journal = journal_from_snapshot(place, against);
    std::map<std::string, Journal> child_journals;
    for (auto& [child, comparison] : children) {
      child_journals.emplace(child, journal_from_snapshot(place, comparison));
    }
    const auto replay = [](Journal& into, const Entry& entry) {
      if (entry.seq > into.session().seq) {
        into.replay(entry);
      }
    };
    read_bundle(
        file, name,
        {[](const std::string&) {}, [&](const Entry& entry) { replay(journal, entry); },
         [&](const std::string& hash, std::string_view chunk, Seq seq) {
           journal.add_blob(hash, chunk, seq);
         },
         [&](std::uint64_t done, std::uint64_t all) { options.progress(all + done, 2 * all); },
         [&](const std::string& child, const Entry& entry) {
           replay(child_journals.at(child), entry);
         }});
    std::vector<Journal*> family = {&journal};
    for (auto& [child, child_journal] : child_journals) {
      child_journal.record(Imported{random_name(12), !bundle.moved}, wall_clock());
      family.push_back(&child_journal);
    }
    journal.record(Imported{random_name(12), !bundle.moved}, wall_clock());
    if (workspace != bundle.session.workspace || !options.workspace.empty() ||
        (same_place && local->placed_here)) {
      journal.record(workspace, wall_clock());
    }
    if (options.trust) {
      journal.record(Trusted{}, wall_clock());
    }
    if (files) {
      journal.store_blobs();
      files->restore(*place.store);
    }
    Journal::commit_all(family);
  } catch (...) {
    if (!local) {
      place.store->remove(*against.owner);
    }
    throw;
  }
  if (files) {
    files->keep();
  }
  const Arrival first_arrival = bundle.moved ? Arrival::moved : Arrival::copied;
  return {id, local ? Arrival::continued : first_arrival};
}

}  // namespace

ImportResult import_session(const Place& place, const ImportOptions& options) {
  const std::string name = options.source == "-" ? "standard input" : options.source;
  const Descriptor file = rereadable(place, options, name);
  if (!is_transcript(file.get(), name)) {
    return import_bundle(place, options, file.get(), name);
  }
  lseek(file.get(), 0, SEEK_SET);
  const Transcript transcript =
      parse_transcript(read_all(file.get(), name, max_transcript_bytes), name);
  Journal journal = new_journal(place, options.id);
  record_transcript(journal, transcript,
                    options.workspace.empty() ? WorkspaceSet{fs::current_path()}
                                              : named_workspace(options.workspace));
  create_workspace(journal.session().workspace);
  journal.commit();
  return {journal.id(), Arrival::transcript};
}

void trust_session(const Place& place, const std::string& id) {
  Ownership owner = place.store->own(id);
  Journal journal(*place.store, std::move(owner), load(find_session(place, id)));
  journal.record(Trusted{}, wall_clock());
  journal.commit();
}

}  // namespace perdure
