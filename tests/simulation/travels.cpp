// The part of a Simulation that is about promises 4 and 5: owners, forks and moves.

#include <algorithm>
#include <filesystem>
#include <set>

#include "checkpoints/family.hpp"
#include "checkpoints/note_store.hpp"
#include "referees/chronicle.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/steering.hpp"
#include "runtime/service/transfer/transfers.hpp"
#include "runtime/service/upkeep/upkeep.hpp"
#include "runtime/sessions/inbox.hpp"
#include "simulation.hpp"

namespace perdure::sim {
namespace {

namespace fs = std::filesystem;

void require_refusal(std::string_view rule, const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    require(error.kind() == Error::Kind::owned, rule, error.what());
    return;
  }
  broken(rule);
}

bool can_run_in(const Machine& machine, const std::string& id) {
  const std::optional<Head> head = machine.store().head(id);
  return head && head->summary.find(R"("status":"moved")") == std::string::npos;
}

bool same_calls(const Session& one, const Session& other) {
  return std::ranges::equal(one.calls.open, other.calls.open, [](Call left, const Call& arrived) {
    left.started_at = arrived.started_at;  // By the clock of the machine that it is on.
    return left == arrived;
  });
}

std::multiset<std::string> notes_of(Host& host, const std::string& id, const std::string& scope) {
  index_now(host);
  std::multiset<std::string> texts;
  for (const Note& note : host.storage->store->notes().notes(scope, 0, 1000)) {
    if (note.origin == session_origin(id)) {
      texts.insert(note.text);
    }
  }
  return texts;
}

}  // namespace

Machine& Simulation::abroad() { return machines_.at(life_->home == machines_.data() ? 1 : 0); }

std::string Simulation::bundle() const { return world.directory + "/" + life_->id + ".perdure"; }

bool Simulation::has_bundle() const { return fs::exists(bundle()); }

void Simulation::check_owners() const {
  if (life_->is_deleted) {
    return;
  }
  require(life_->home->store().is_owned(life_->id) == is_running(),
          "4. a session is owned exactly while a process runs it");
  for (const Machine& machine : machines_) {
    require(can_run_in(machine, life_->id) ==
                (&machine == life_->home && exists() && !stored().lifecycle.moved),
            "4. a session can run in one store, and in none while it moves");
  }
}

// Owners.

void Simulation::try_rival() {
  const std::string& id = life_->id;
  command(*life_->home, [&](Host& host) {
    require_refusal("4. a session that is running cannot be resumed", [&] {
      static_cast<void>(journal_of(resume_session({*host.storage}, {.session = id})));
    });
    require_refusal("4. a session that is running cannot be moved", [&] {
      export_session({*host.storage}, {id, Endpoint{bundle()}, ExportFormat::bundle, true});
    });
  });
  happened("rival owner refused", id);
}

void Simulation::freeze_owner() {
  life_->owner->freeze();
  life_->stale_owner = std::move(life_->owner);
  after_step();
}

void Simulation::thaw_stale_owner() {
  if (!life_->stale_owner || !life_->stale_owner->is_succeeded()) {
    return;
  }
  trace("the stale owner wakes", life_->id);
  for (int steps = 0; !life_->stale_owner->has_ended(); ++steps) {
    require(steps < 10'000, "4. a stale owner stops");
    life_->stale_owner->step();
  }
  life_->stale_owner.reset();
  after_step();
}

// Forks.

void Simulation::fork(int turn) {
  const std::string id = "fork" + std::to_string(lives_.size());
  Machine& home = *life_->home;
  trace("forking " + life_->id + " at turn " + std::to_string(turn));
  for (const Machine& machine : machines_) {
    fs::remove_all(machine.workspace_of(id));  // As a person would, after a fork that was killed.
  }
  Foreground(world, home, id).perform([&](Host& host) {
    const Settings settings{.workspace = setting_.has_files ? home.workspace_of(id) : ""};
    fork_session({*host.storage}, {settings, life_->id, turn, id});
  });
  if (home.store().head(id)) {
    happened(is_running() ? "fork of a running session" : "fork", id);
    lives_.emplace_back(id, &home);
  }
  after_step();
}

// Moves.

void Simulation::export_move() {
  trace("exporting", life_->id);
  fs::create_directories(world.directory);
  const bool finished = command(*life_->home, [&](Host& host) {
    export_session({*host.storage}, {life_->id, Endpoint{bundle()}, ExportFormat::bundle, true});
  });
  if (finished) {
    world.referees.effects.forget(bundle());
    world.referees.effects.carry(life_->home->place(), bundle());
  }
  happened(finished ? "export" : "export interrupted", life_->id);
  require(has_bundle() || !finished, "5. an export writes a bundle");
  require(stored().lifecycle.moved || !has_bundle(),
          "4. once the bundle of a move exists, the source is barred");
  after_step();
}

void Simulation::import_bundle(bool trust) {
  const std::string& id = life_->id;
  Machine& source = *life_->home;
  Machine& target = abroad();
  const bool returns = target.store().head(id).has_value();
  trace("importing", id);
  life_->import_was_tried = true;
  const bool finished = command(target, [&](Host& host) {
    import_session({*host.storage}, {.source = Endpoint{bundle()},
                                     .workspace = setting_.has_files ? target.workspace_of(id) : "",
                                     .trust = trust});
  });
  happened(finished ? "import" : "import interrupted", id);
  if (can_run_in(target, id)) {
    if (returns) {
      count_one("import into a former home");
    }
    fs::remove(bundle());
    life_->import_was_tried = false;
    life_->home = &target;
    check_arrival(source, Session(stored()));
  } else {
    require(!finished, "5. an import brings the session");
  }
  after_step();
}

void Simulation::check_arrival(Machine& source, const Session& left) {
  world.referees.arrived(life_->home->store(), life_->home->place(), life_->id);
  world.referees.effects.carry(bundle(), life_->home->place());
  const Session& here = stored();
  require(here.work.plan == left.work.plan && here.work.variables == left.work.variables &&
              here.work.pins == left.work.pins && here.config.agent == left.config.agent &&
              here.context.window == left.context.window &&
              here.conversation.queue == left.conversation.queue &&
              here.calls.in_doubt == left.calls.in_doubt && same_calls(left, here),
          "5. a session arrives with its plan, variables, prompt and open calls");
  if (!here.calls.open.empty()) {
    count_one("import of open calls");
  }
  if (here.work.files.count > 0) {
    count_one("import of files");
  }

  // The notes of a session wait until it is trusted.
  if (const std::string scope = written_scope(here);
      !scope.empty() && is_trusted(here) && is_trusted(left)) {
    std::multiset<std::string> notes;
    command(source, [&](Host& host) { notes = notes_of(host, life_->id, scope); });
    command(*life_->home, [&](Host& host) {
      require(notes_of(host, life_->id, scope) == notes, "5. a session arrives with its notes");
    });
    if (!notes.empty()) {
      count_one("import of notes");
    }
  }
}

void Simulation::reclaim() {
  trace("the bundle is lost", life_->id);
  fs::remove(bundle());
  resume({.trust = true, .reclaim = true});
}

void Simulation::try_barred_source() {
  const std::string& id = life_->id;
  Machine& source = stored().lifecycle.moved ? *life_->home : abroad();
  if (!source.store().head(id)) {
    return;
  }
  command(source, [&](Host& host) {
    require_refusal("4. a source cannot be resumed after a move", [&] {
      static_cast<void>(
          resume_session({*host.storage}, {Settings{.trust = true}, UserMessage(), id}));
    });
    require_refusal("4. a source takes no decision after a move",
                    [&] { post_decision(*host.storage, id, Pinned{"Too late."}); });
  });
  happened("barred source refused", id);
}

// Deleting.

void Simulation::delete_from(Machine& machine) {
  command(machine, [&](Host& host) { delete_session({*host.storage}, {life_->id}); });
  if (machine.store().head(life_->id)) {
    return;
  }
  fs::remove_all(machine.workspace_of(life_->id));
  // The ledger goes with the family's last session.
  if (std::ranges::all_of(machine.store().sessions(""), is_child)) {
    world.referees.effects.forget(machine.place());
  }
}

void Simulation::delete_barred_source() {
  if (!life_->stale_owner && abroad().store().head(life_->id)) {
    delete_from(abroad());
    happened("barred source deleted", life_->id);
  }
}

void Simulation::delete_for_good() {
  life_->stale_owner.reset();
  delete_from(*life_->home);
  if (!life_->home->store().head(life_->id)) {
    happened("session deleted", life_->id);
    life_->is_deleted = true;
    world.referees.deleted(life_->id);
  }
}

}  // namespace perdure::sim
