#include "runtime/operations/forking.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "checkpoints/file_recorder.hpp"
#include "runtime/operations/session_report.hpp"
#include "runtime/operations/workspace.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

using Items = std::map<std::string, Json>;

Json differences(const char* key, const Items& before, const Items& after, bool with_values) {
  Items all = before;
  all.insert(after.begin(), after.end());
  Json::Array changes;
  for (const auto& [name, unused] : all) {
    const Json from = before.contains(name) ? before.at(name) : Json();
    const Json to = after.contains(name) ? after.at(name) : Json();
    if (from != to || before.contains(name) != after.contains(name)) {
      const char* later = after.contains(name) ? "changed" : "removed";
      changes.emplace_back(
          Json::Object{{key, name}, {"change", before.contains(name) ? later : "added"}});
      if (with_values) {
        changes.back().set("from", from);
        changes.back().set("to", to);
      }
    }
  }
  return changes;
}

struct Moment {
  Items steps;
  Items variables;
  Items files;
};

Moment moment_after(const Log& log, int turn) {
  const Json shown = show_session(log, turn);
  Moment moment;
  for (const Json& step : shown["steps"].items()) {
    moment.steps[step["id"].text()] = step;
  }
  for (const auto& [name, value] : shown["variables"].members()) {
    moment.variables[name] = value;
  }
  for (auto& [path, entry] : manifest_at(log, state_after_turn(log, turn).seq)) {
    entry.stamp = 0;
    moment.files[path] = encode(entry);
  }
  return moment;
}

// Forking its last good turn rescues a damaged session, so damage after that turn only warns.
bool reads_whole(const std::function<void()>& read, std::string_view otherwise) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::damaged) {
      throw;
    }
    log_warning(fmt::format("the parent's later history is damaged, so {}", otherwise));
    return false;
  }
}

// A file tool's work is in the workspace, which the fork gets as it was.
Json later_effects(const Log& log, Session session) {
  const bool has_files = session.workspace.named;
  std::map<std::string, std::size_t> places;
  Json::Array effects;
  const auto note = [&](const Entry& entry, std::size_t) {
    apply(session, entry);
    session.window.messages.clear();
    if (const auto* started = std::get_if<CallStarted>(&entry.event)) {
      const Call& call = *find_call(session, started->call);
      const bool undone = has_files &&
                          find_tool(session.agent, call.tool)->kind == ToolKind::workspace &&
                          call.tool != "shell";
      if (call.effect != Effect::none && !undone &&
          places.try_emplace(call.id, effects.size()).second) {
        effects.emplace_back(
            Json::Object{{"turn", entry.turn},
                         {"call", call.id},
                         {"tool", call.tool},
                         {"arguments", parse_json(call.arguments).value_or(call.arguments)},
                         {"outcome", "unfinished"}});
      }
    } else if (const auto* finished = std::get_if<CallFinished>(&entry.event);
               finished != nullptr && places.contains(finished->call)) {
      effects[places[finished->call]].set("outcome", name_of(finished->outcome));
    }
    return true;
  };
  reads_whole([&] { scan(log, {session.seq + 1, log.head.seq}, note); },
              "it may have had effects that are not listed");
  return effects;
}

// Beside the parent's, unless that path came in a bundle or is gone.
WorkspaceSet fork_workspace(const Session& parent, const Input& changes, const std::string& id) {
  if (!changes.workspace.empty()) {
    return named_workspace(changes.workspace);
  }
  if (!parent.workspace.named) {
    return parent.workspace;
  }
  std::error_code gone;
  return named_workspace(parent.trusted && fs::is_directory(parent.workspace.path, gone)
                             ? parent.workspace.path + "-" + id
                             : id);
}

}  // namespace

Json diff_turns(const Log& log, int from, int to) {
  const Moment before = moment_after(log, from);
  const Moment after = moment_after(log, to);
  return Json::Object{{"id", log.id},
                      {"from", from},
                      {"to", to},
                      {"steps", differences("id", before.steps, after.steps, true)},
                      {"variables", differences("name", before.variables, after.variables, true)},
                      {"files", differences("path", before.files, after.files, false)}};
}

Json fork_session(const Place& place, const std::string& parent, int turn, const Input& changes) {
  const Log log = find_session(place, parent);
  refuse_child(parent, "fork");
  const Session then = state_after_turn(log, turn);
  // The part that cannot be read may be where the session came out of a bundle.
  Session now = then;
  if (!reads_whole([&] { now = current_state(log); }, "the fork needs --trust")) {
    now.trusted = false;
  }
  Journal journal = new_journal(place, changes.id, load_state(log, then.snapshot_point, turn));
  journal.rewrite(0, Ancestry{parent, then.snapshot_point, journal.session().turn, then.seq});
  scan(log, {then.snapshot_point + 1, then.seq},
       [&](const Entry& entry, std::size_t) { return journal.replay(entry), true; });

  // Nobody reviewed an agent that a bundle's history held, but its end did not.
  const bool trusted =
      now.trusted && (now.imported_at < then.seq
                          ? then.trusted
                          : now.agent == then.agent && now.scope_values == then.scope_values);
  // A history that came in a bundle stays marked as such, for forks of this fork and for `ask`.
  const bool is_foreign = now.imported_at >= then.seq;
  journal.record(Forked{parent, random_name(12), trusted && !is_foreign}, wall_clock());
  if (trusted && is_foreign) {
    journal.record(Trusted{}, wall_clock());
  }
  const WorkspaceSet workspace = fork_workspace(now, changes, journal.id());
  if (workspace.named && workspace == now.workspace) {
    throw bad_input("a fork needs a workspace of its own; name another with --workspace");
  }
  const Manifest manifest = manifest_at(log, then.seq);
  if (const Refusal refusal = check_manifest(manifest)) {
    throw Error(Error::Kind::damaged, *refusal);
  }
  FileRestorer files(workspace.path, manifest, {});
  refuse_conflicts(files, workspace);

  Input input = changes;
  input.workspace.clear();
  record_input(journal, input);
  journal.record(workspace, wall_clock());
  journal.record(Stopped{Status::interrupted, "it is a fork that has not run yet"}, wall_clock());
  if (workspace.named) {
    files.restore(*place.store);
  }
  journal.commit();
  files.keep();

  Json report = show_session(find_session(place, journal.id()));
  report.set("later_effects", later_effects(log, then));
  return report;
}

}  // namespace perdure
