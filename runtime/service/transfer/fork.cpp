#include <filesystem>
#include <map>
#include <optional>

#include <fmt/format.h>

#include "checkpoints/codec.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "checkpoints/workspace/repositories.hpp"
#include "runtime/service/transfer/transfers.hpp"
#include "runtime/service/types/access.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/own_workspaces.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/workspace.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

// Forking its last good turn rescues a damaged session, so damage after that turn only warns.
bool reads_whole(const std::function<void()>& read, std::string_view otherwise) {
  const Refusal damage = damage_in(read);
  if (damage) {
    log_warning(fmt::format("the parent's later history is damaged, so {}", otherwise));
  }
  return !damage;
}

Log parent_log(const OpenStore& storage, const std::string& id) {
  Log log;
  return damage_in([&] { log = find_session(storage, id); }) ? open_remains(*storage.store, id)
                                                             : log;
}

// A file tool's work is in the workspace, which the fork gets as it was.
std::vector<LaterEffect> later_effects(const Log& log, Session session) {
  const bool has_files = session.config.workspace.named && session.config.workspace.user.empty();
  std::map<std::string, std::size_t> places;
  std::vector<LaterEffect> effects;
  const auto list = [&](const Call& call, int turn) {
    if (places.try_emplace(call.id, effects.size()).second) {
      effects.push_back({turn, call.id, call.tool, arguments_value(call.arguments), "unfinished"});
    }
  };
  const auto note = [&](const Entry& entry, std::size_t) {
    apply_without_messages(session, entry);
    // A transcript does not say which of its calls had effects.
    if (std::holds_alternative<ModelReplied>(entry.event) && session.config.agent.source.empty()) {
      for (const Call& call : session.calls.open) {
        list(call, entry.turn);
      }
    } else if (const auto* started = std::get_if<CallStarted>(&entry.event)) {
      const Call& call = *find_call(session, started->call);
      const bool undone = has_files &&
                          find_tool(session.config.agent, call.tool)->kind == ToolKind::workspace &&
                          call.tool != "shell";
      if (call.effect != Effect::none && !undone) {
        list(call, entry.turn);
      }
    } else if (const auto* finished = std::get_if<CallFinished>(&entry.event);
               finished != nullptr && places.contains(finished->call)) {
      effects[places[finished->call]].outcome = name_of(finished->outcome);
    }
    return true;
  };
  reads_whole([&] { scan(log, {session.seq + 1, log.head.seq}, note); },
              "it may have had effects that are not listed");
  return effects;
}

// A user's folder is for all of that user's sessions. A person at the command line gets a directory
// beside the parent's, unless that path came in a bundle or is gone.
WorkspaceSet fork_workspace(const Requester& who, const Session& parent, const Input& changes) {
  const std::string& id = changes.id;
  if (!changes.workspace.empty()) {
    return named_workspace(changes.workspace);
  }
  const std::string user = user_in(changes.variables);
  const WorkspaceSet& workspace = parent.config.workspace;
  if (!workspace.named || (!workspace.user.empty() && parent.config.placed_here &&
                           (user.empty() || user == workspace.user))) {
    return workspace;
  }
  if (who.served != nullptr || is_kept_apart(parent) || !user.empty()) {
    return own_workspace(who.storage, id);
  }
  std::error_code gone;
  return named_workspace(is_trusted(parent) && fs::is_directory(parent.config.workspace.path, gone)
                             ? parent.config.workspace.path + "-" + id
                             : id);
}

// It shares the parent's records up to a snapshot, and has its own copy of the events after that.
Journal copy_history(const OpenStore& storage, const Log& log, const Session& then,
                     const std::string& id) {
  Journal journal = new_journal(storage, id, load_state(log, then.snapshot_point, then.turn));
  journal.rewrite(0, Ancestry{log.id, then.snapshot_point, journal.session().turn, then.seq});
  scan(log, {then.snapshot_point + 1, then.seq}, [&](const Entry& entry, std::size_t) {
    journal.replay(entry);
    return true;
  });
  return journal;
}

// `then` is the parent where the fork leaves it, and `now` at its end.
void record_fork(Journal& journal, const ForkRequest& request, const Session& then,
                 const Session& now) {
  // Nobody reviewed an agent that a bundle's history held, but its end did not.
  const bool trusted =
      is_trusted(now) && (now.provenance.imported_at < then.seq
                              ? is_trusted(then)
                              : now.config.agent == then.config.agent &&
                                    now.config.scope_values == then.config.scope_values);
  // A history that came in a bundle stays marked as such, for forks of this fork and for `ask`.
  const bool is_foreign = now.provenance.imported_at >= then.seq;
  journal.record(Forked{request.session, request.nonce.empty() ? random_name(12) : request.nonce,
                        trusted && !is_foreign},
                 wall_clock());
  if (trusted && is_foreign) {
    journal.record(Trusted{}, wall_clock());
  }
}

// Nobody owns the parent for a fork. It may be deleted meanwhile, and another session may take its
// id, whose history the fork would then share.
void require_same_parent(const Log& log, const Entry& last) {
  std::optional<Entry> now;
  static_cast<void>(damage_in([&] {
    static_cast<void>(log.store->head(log.id));  // A store reads afresh after a head.
  }));
  static_cast<void>(damage_in([&] { now = entry_at(log, last.seq); }));
  if (!now || encode(*now) != encode(last)) {
    throw bad_input("session " + log.id + " was deleted before it could be forked");
  }
}

FileHistory sound_history(const Log& log, Seq seq) {
  FileHistory history = file_history_at(log, seq);
  if (const Refusal refusal = check_manifest(history.files)) {
    throw Error(Error::Kind::damaged, *refusal);
  }
  return history;
}

}  // namespace

ForkResult fork_session(const Requester& who, const ForkRequest& request) {
  const OpenStore& storage = who.storage;
  const std::string& parent = request.session;
  Input input = input_of(who, new_session_id(who, request.id), request);
  const Log log = parent_log(storage, parent);
  refuse_child(parent, "fork");
  const Session then = state_after_turn(log, request.turn);
  const Entry last = entry_at(log, then.seq);
  // Only an id that came from the key shows that this request was made before.
  if (request.id.empty() && !who.key.empty() && storage.store->head(input.id)) {
    if (SessionView made = view_session(who, {input.id}); made.parent == parent) {
      return {std::move(made), later_effects(log, then), false};
    }
  }
  // The part that cannot be read may be where the session came out of a bundle.
  Session now = then;
  if (!reads_whole([&] { now = current_state(log); }, "the fork is not trusted")) {
    now.provenance.trust = Trust::unreviewed;
  }
  check_changes(who, now, request);
  // The parent may have been given its user after that turn.
  if (now.work.user != then.work.user && find_variable(input.variables, "user") == nullptr) {
    input.variables.push_back({"user", serialize(now.work.user)});
  }
  Journal journal = copy_history(storage, log, then, input.id);
  record_fork(journal, request, then, now);
  WorkspaceSet workspace = fork_workspace(who, now, input);
  const bool is_rewound = workspace.named && workspace.user.empty();
  if (is_rewound && now.config.workspace.named && workspace.path == now.config.workspace.path) {
    throw bad_input("a fork needs a workspace of its own", ErrorCode::workspace_in_use);
  }
  // A path that came in a bundle is not read.
  const bool borrows =
      is_rewound && is_borrowing(then) && now.provenance.imported_at < then.seq && is_trusted(now);
  workspace.source = borrows ? then.config.workspace.source : "";
  const FileHistory history = is_rewound ? sound_history(log, then.seq) : FileHistory();
  FileRestorer files(workspace.path, history.files, {});
  refuse_conflicts(files, workspace);
  if (is_rewound && is_borrowing(then) && !borrows) {
    log_warning(
        "at that turn the session had only read its agent's workspace, so the fork has no files");
  }

  input.workspace.clear();
  journal.record(workspace, wall_clock());
  record_input(journal, input);  // An agent of one's own replaces a directory that a bundle named.
  journal.record(Stopped{Status::interrupted, StopCause::not_started}, wall_clock());
  if (is_rewound && !borrows) {
    require_same_parent(log, last);  // Or its files would seem damaged.
    const GitPacks packs =
        pack_for_fork(*storage.store, now, history.repositories, storage.directory);
    RepositoryRestorer repositories(*storage.store, workspace.path, history.repositories, {},
                                    packs);
    files.restore(*storage.store);
    repositories.restore(files, then.work.files.left_out);
    mark_workspace(journal);
  }
  commit_with_files(&files, [&] {
    require_same_parent(log, last);
    journal.commit();
  });

  return {view_session(who, {journal.id()}), later_effects(log, then)};
}

}  // namespace perdure
