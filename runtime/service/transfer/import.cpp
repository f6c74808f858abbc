#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <ranges>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoints/bundle/bundle.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/request_keys.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "runtime/service/transfer/transfers.hpp"
#include "runtime/sessions/own_workspaces.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/transcript_import.hpp"
#include "runtime/sessions/workspace.hpp"
#include "runtime/transcripts/transcripts.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/net/s3.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// What arriving and looking add to a log. A continuation from elsewhere may take its place.
bool is_bookkeeping(const Event& event) {
  constexpr std::array types = {Imported::type,      Trusted::type,       WorkspaceSet::type,
                                FilesRecorded::type, Resumed::type,       Stopped::type,
                                ApprovalAsked::type, WindowLearned::type, WorkspaceSeen::type,
                                ToolsListed::type,   Woken::type,         ClockSetBack::type,
                                ToolsOffered::type,  AgentsMdRead::type,  MoveAsked::type};
  return std::ranges::count(types, type_of(event)) > 0;
}

// How a bundle's log stands to the one that the store has under the same id.
struct Comparison {
  Ownership owner;
  std::optional<Log> local;
  std::vector<std::uint64_t> local_sums;
  Seq local_work = 0;  // Its last event that is not bookkeeping.
  Seq common = 0;
  int common_turn = 0;
  Seq last = 0;               // In the bundle.
  std::vector<Step> planned;  // By the bundle's events, in their order.
};

std::uint64_t sum_of(const Entry& entry) { return checksum(serialize(encode(entry))); }

Comparison open_comparison(Store& store, const Ownership& owner) {
  Comparison against{owner, open_log(store, owner.session)};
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
  if (const auto* plan = std::get_if<StepsPlanned>(&entry.event)) {
    against.planned.insert(against.planned.end(), plan->steps.begin(), plan->steps.end());
  }
  if (entry.seq == against.common + 1 && entry.seq <= against.local_sums.size() &&
      against.local_sums[against.common] == sum_of(entry)) {
    against.common = entry.seq;
    against.common_turn = entry.turn;
  }
}

// What the first reading finds. It owns each of the bundle's sessions in the store.
struct Survey {
  BundleContents bundle;
  Comparison root;
  std::map<std::string, Comparison> children;  // By their names in the bundle.
};

Survey survey_bundle(const Requester& who, const ImportRequest& request) {
  Store& store = *who.storage.store;
  const Endpoint& file = request.source;
  Survey survey;
  const auto open_root = [&](const std::string& own_id) {
    survey.root = open_comparison(store, own_root(store, request.id.empty() ? own_id : request.id));
  };
  const auto compare_child = [&](const std::string& child, const Entry& entry) {
    if (entry.seq == 1) {
      const std::string id = child_id(survey.root.owner.session, child);
      check_session_id(id);
      survey.children[child] = open_comparison(store, own_descendant(store, id));
    }
    compare(survey.children[child], entry);
  };
  survey.bundle = read_bundle(
      file.descriptor, file.name,
      {open_root, [&](const Entry& entry) { compare(survey.root, entry); },
       [](const auto&, auto, Seq) {},
       [&](std::uint64_t done, std::uint64_t all) { who.progress(done, 2 * all); }, compare_child});
  return survey;
}

// A parent's log stands still while its subagent works.
bool is_known(const Survey& survey) {
  const auto has_all = [](const Comparison& log) { return log.common == log.last; };
  return has_all(survey.root) && std::ranges::all_of(survey.children | std::views::values, has_all);
}

// A decision in the inbox is about the state that its sender saw: a call may have been tried again
// since a person said that it did not happen. After a move, senders were told of a refusal.
bool has_diverged(const Survey& survey) {
  const bool has_moved = survey.root.local && survey.root.local->summary.status == Status::moved;
  const auto has_gone_on = [&](const Comparison& log) {
    return log.common < log.local_work ||
           (log.local && !log.local->head.inbox.empty() && !has_moved);
  };
  return has_gone_on(survey.root) ||
         std::ranges::any_of(survey.children | std::views::values, has_gone_on);
}

Error divergence(const Comparison& against) {
  const std::string& id = against.local->id;
  const std::string cause =
      against.common == 0
          ? fmt::format("this store has another session named {}", id)
          : fmt::format("session {} has gone on both here and in the bundle since turn {}", id,
                        against.common_turn);
  return bad_input(cause + ", so nothing was imported", ErrorCode::session_diverged,
                   {{"session", id}});
}

// For a session that is kept apart. Its files never go where those of others are.
bool can_return_to(const Requester& who, const std::string& id, const Session& local) {
  const WorkspaceSet& workspace = local.config.workspace;
  return is_own_path(who.storage, id, workspace.path) || !workspace.user.empty() ||
         (workspace.kind == WorkspaceKind::chosen && who.served == nullptr);
}

// The bundle's own path is foreign input, so it is used only if nothing has to be written there.
WorkspaceSet workspace_for(const Requester& who, const ImportRequest& request,
                           const BundleContents& bundle, const std::string& id,
                           const std::optional<Session>& local) {
  const WorkspaceSet& recorded = bundle.session.config.workspace;
  if (!request.workspace.empty()) {
    return named_workspace(request.workspace);
  }
  const bool is_apart = who.served != nullptr || is_kept_apart(bundle.session);
  if (local && local->config.workspace.named == recorded.named &&
      (is_trusted(*local) || local->config.placed_here || !recorded.named) &&
      (!is_apart || can_return_to(who, id, *local))) {
    return local->config.workspace;
  }
  if (is_apart) {
    return own_workspace(who.storage, id);
  }
  std::error_code absent;
  if (!recorded.named || (fs::is_directory(recorded.path, absent) &&
                          !FileRestorer(recorded.path, bundle.workspace.files, {}).has_work() &&
                          has_repositories(recorded.path, bundle.workspace.repositories))) {
    return {recorded.path, recorded.named, recorded.kind};
  }
  return named_workspace(id);
}

Journal journal_from_snapshot(Store& store, const Comparison& against) {
  Session start;
  if (against.local) {
    const Session common = load_state(*against.local, against.common, against.common_turn);
    start = load_state(*against.local, common.snapshot_point, against.common_turn);
  }
  Journal journal(store, against.owner, std::move(start));
  journal.rewrite(against.local ? against.local->head.seq : 0);
  if (against.local && !against.local->head.inbox.empty()) {
    journal.discard_inbox(against.local->head.posted);
  }
  return journal;
}

struct Journals {
  Journal root;
  std::map<std::string, Journal> children;
  GitPacks packs;
};

// The second reading. Each journal then holds the bundle's log, not yet committed.
Journals replay_bundle(const OpenStore& storage, const Survey& survey, const Endpoint& file,
                       const OnProgress& progress) {
  Store& store = *storage.store;
  const Provenance& provenance = survey.bundle.session.provenance;
  Journals journals{journal_from_snapshot(store, survey.root)};
  for (const auto& [child, comparison] : survey.children) {
    journals.children.emplace(child, journal_from_snapshot(store, comparison))
        .first->second.set_root({.provenance = provenance});
  }
  journals.root.add_index_rows(new_rows(store, provenance.family, survey.bundle.ledger_rows));
  const auto replay = [](Journal& into, const Entry& entry) {
    if (entry.seq > into.session().seq) {
      into.replay(entry);
    }
  };
  read_bundle(file.descriptor, file.name,
              {[](const std::string&) {}, [&](const Entry& entry) { replay(journals.root, entry); },
               [&](const std::string& hash, std::string_view chunk, Seq seq) {
                 journals.root.add_blob(hash, chunk, seq);
               },
               [&](std::uint64_t done, std::uint64_t all) { progress(all + done, 2 * all); },
               [&](const std::string& child, const Entry& entry) {
                 replay(journals.children.at(child), entry);
               },
               [&](const std::string& checkout, std::string_view piece) {
                 Descriptor& pack = journals.packs[checkout];
                 if (!pack) {
                   pack = temporary_file(storage.directory);
                 }
                 write_all(pack.get(), "a temporary file", piece);
               }});
  return journals;
}

// A subagent that has not run since an earlier import is trusted only by way of its root.
void record_arrival(Journals& journals, const BundleContents& bundle, bool is_received) {
  const bool vouches = is_received && is_vouched_for(bundle.session);
  const bool covers_all = bundle.session.provenance.trust == Trust::full;
  for (auto& [name, child] : journals.children) {
    child.record(Imported{random_name(12), !bundle.moved,
                          vouches && (covers_all || is_vouched_for(child.session()))},
                 wall_clock());
  }
  journals.root.record(Imported{random_name(12), !bundle.moved, vouches}, wall_clock());
}

FamilyPast past_in_bundle(const Survey& survey, const Journals& journals) {
  const auto name_of_child = [](const std::string& id) { return id.substr(id.find(':') + 1); };
  return {[&, name_of_child](const std::string& id) {
            const auto child = journals.children.find(name_of_child(id));
            return child == journals.children.end() ? std::nullopt
                                                    : std::optional(child->second.session());
          },
          [&, name_of_child](const std::string& id) {
            return (is_child(id) ? survey.children.at(name_of_child(id)) : survey.root).planned;
          }};
}

void commit_together(Journals& journals) {
  std::vector<Journal*> all = {&journals.root};
  for (auto& [name, child] : journals.children) {
    all.push_back(&child);
  }
  Journal::commit_all(all);
}

// Adds the session with its subagents and files, or brings the store's copy of it forward. It
// changes nothing if that copy has gone on in another way. The source is read twice, as nothing is
// written until all of it has been checked.
ImportResult import_bundle(const Requester& who, const ImportRequest& request,
                           const Reception* reception = nullptr) {
  const OpenStore& storage = who.storage;
  const Survey survey = survey_bundle(who, request);
  const BundleContents& bundle = survey.bundle;
  const Comparison& against = survey.root;
  const std::string& id = against.owner.session;
  if (reception != nullptr &&
      (!bundle.moved || bundle.session.lifecycle.move.ticket != reception->ticket)) {
    throw bad_input("the bundle's session was not barred for this move. Nothing was imported");
  }
  if (is_known(survey)) {
    finish_restoring(*against.local, current_state(*against.local));
    return {id, Arrival::known};
  }
  if (has_diverged(survey)) {
    throw divergence(against);
  }
  const std::optional<Session> local =
      against.local ? std::optional(current_state(*against.local)) : std::nullopt;
  const WorkspaceSet workspace = workspace_for(who, request, bundle, id, local);
  const bool same_place = local && local->config.workspace.path == workspace.path;
  std::optional<FileRestorer> files;
  // What was recorded here since the logs parted is about to be dropped, so it is no safe base.
  const FileHistory base =
      same_place ? file_history_at(*against.local, against.common) : FileHistory();
  if (workspace.named) {
    const FileUpdate update = update_of(workspace, base, bundle.workspace);
    files.emplace(workspace.path, update.wanted, update.base);
    refuse_conflicts(*files, workspace);
  }

  if (is_borrowing(bundle.session)) {
    log_warning(
        "the session had only read its agent's workspace, so none of those files is in the bundle");
  }

  try {
    Journals journals = replay_bundle(storage, survey, request.source, who.progress);
    record_arrival(journals, bundle, reception != nullptr);
    if (workspace != bundle.session.config.workspace || !request.workspace.empty() ||
        (same_place && local->config.placed_here)) {
      journals.root.record(workspace, wall_clock());
    }
    if (request.trust) {
      journals.root.record(Trusted{}, wall_clock());
    }
    if (reception != nullptr) {
      reception->complete(journals.root, past_in_bundle(survey, journals));
    }
    if (files) {
      journals.root.store_blobs();
      RepositoryRestorer repositories(*storage.store, workspace.path, bundle.workspace.repositories,
                                      base.repositories, journals.packs);
      files->restore(*storage.store);
      repositories.restore(*files, bundle.session.work.files.left_out);
      mark_workspace(journals.root);
    }
    commit_with_files(files ? &*files : nullptr, [&] { commit_together(journals); });
  } catch (...) {
    // A commit whose answer was lost may have been made.
    if (!local && !storage.store->head(id)) {
      storage.store->remove(against.owner);
    }
    throw;
  }
  const Arrival first_arrival = bundle.moved ? Arrival::moved : Arrival::copied;
  return {id, local ? Arrival::continued : first_arrival};
}

constexpr std::uint64_t max_source_bytes = std::uint64_t{72} << 30U;

constexpr std::size_t telling_bytes = 512;  // A header of tar.

// Refuses what can be neither that nor a bundle, which starts as zstd does or as tar does.
bool is_transcript(int file, const std::string& name) {
  constexpr std::size_t tar_magic_at = 257;
  std::string start(telling_bytes, '\0');
  start.resize(std::max<ssize_t>(pread(file, start.data(), start.size(), 0), 0));
  const std::string text(trim(as_typed(start)));
  if (!start.empty() && (text.empty() || text.starts_with('[') || text.starts_with('{'))) {
    return true;
  }
  if (!start.starts_with("\x28\xb5\x2f\xfd") && start.find("ustar", tar_magic_at) != tar_magic_at) {
    throw bad_input(fmt::format(
        "{} is {}. Nothing was imported", name,
        start.empty() ? "empty" : "neither a bundle nor a transcript in JSON and UTF-8"));
  }
  return false;
}

// A pipe or a download is copied to a file first.
Descriptor rereadable(const Requester& who, const Endpoint& from) {
  const OpenStore& storage = who.storage;
  const std::string& name = from.name;
  if (is_s3_url(name)) {
    Descriptor copy = temporary_file(storage.directory);
    download_from_s3(name, copy.get(), max_source_bytes, who.progress);
    return copy;
  }
  Descriptor source = from.descriptor < 0 ? open_to_read(name)
                                          : Descriptor(fcntl(from.descriptor, F_DUPFD_CLOEXEC, 0));
  struct stat status{};
  if (fstat(source.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    return source;
  }
  Descriptor copy = temporary_file(storage.directory);
  std::uint64_t copied = 0;
  read_pieces(source.get(), name, max_source_bytes, [&](std::string_view piece) {
    write_all(copy.get(), "a temporary file", piece);
    copied += piece.size();
    // Only a bundle may take up much of the disk.
    if (copied >= telling_bytes && is_transcript(copy.get(), name) &&
        copied > max_transcript_bytes) {
      throw bad_input(
          fmt::format("{} is larger than the limit of {} bytes", name, max_transcript_bytes));
    }
  });
  return copy;
}

}  // namespace

ImportResult import_session(const Requester& who, const ImportRequest& request) {
  require_local(who, request.source.descriptor < 0 || !request.workspace.empty() || request.trust);
  const std::string& name = request.source.name;
  const Descriptor file = rereadable(who, request.source);
  if (!is_transcript(file.get(), name)) {
    return import_bundle(
        who, {Endpoint{name, file.get()}, request.id, request.workspace, request.trust});
  }
  lseek(file.get(), 0, SEEK_SET);
  const std::string text = read_all(file.get(), name, max_transcript_bytes);
  // The session's key covers the upload, so that another one under the same key is refused. A
  // bundle needs none, as its log tells a repeat.
  const std::string key = who.key.empty() ? "" : digest(who.key + digest(text));
  const std::string id = key.empty() ? request.id : new_session_id(who, request.id);
  if (const auto log = key.empty() ? std::nullopt : open_log(*who.storage.store, id);
      log && has_had_request(*log, key)) {
    return {id, Arrival::known};
  }
  const Transcript transcript = parse_transcript(text, name);
  Journal journal = new_journal(who.storage, id);
  WorkspaceSet workspace{fs::current_path()};
  if (who.served != nullptr) {
    workspace = own_workspace(who.storage, journal.id());
  } else if (!request.workspace.empty()) {
    workspace = named_workspace(request.workspace);
  }
  record_transcript(journal, transcript, workspace, key);
  create_workspace(journal.session().config.workspace);
  journal.commit();
  return {journal.id(), Arrival::transcript};
}

ImportResult import_moved(const Requester& who, const ImportRequest& request,
                          const Reception& reception) {
  return import_bundle(who, request, &reception);
}

void trust_session(const Requester& who, const std::string& id) {
  require_local(who, true);
  const OpenStore& storage = who.storage;
  Ownership owner = storage.store->own(id);
  Journal journal(*storage.store, std::move(owner), load(find_session(storage, id)));
  journal.record(Trusted{}, wall_clock());
  journal.commit();
}

}  // namespace perdure
