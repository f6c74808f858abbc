#include "simulation.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "chronicle.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/sessions/inbox.hpp"
#include "scratch.hpp"

namespace perdure::sim {
namespace {

namespace fs = std::filesystem;

// Always the same, since paths are part of a session.
std::string fresh_directory() {
  const std::string directory = simulations_directory() + "/world";
  fs::remove_all(directory);
  return directory;
}

}  // namespace

std::string simulations_directory() {
  static const Scratch scratch = [] {
    // In memory, as syncs would otherwise take most of the time.
    if (fs::is_directory("/dev/shm")) {
      setenv("TMPDIR", "/dev/shm", 1);
    }
    setenv("PERDURE_LOG", "off", 0);
    setenv(secret_name, secret, 1);
    return Scratch();
  }();
  return scratch.path();
}

std::string scripted_tool(const std::string& name, const std::string& keys) {
  return "\n[tools." + name + "]\ncommand = ['true']\nenv = ['" + secret_name + "']\n" + keys +
         "\n";
}

Definition parse_agent(const std::string& toml) {
  const std::string path = simulations_directory() + "/agent.toml";
  std::ofstream(path) << toml;
  return read_agent_file(path, {}, {}, policy_names());
}

std::vector<std::string> waiting_calls(const Session& session) {
  std::vector<std::string> ids;
  for (const Call& call : session.calls.open) {
    if (call.state == CallState::waiting) {
      ids.push_back(call.id);
    }
  }
  return ids;
}

Simulation::Simulation(Setting setting)
    : setting_(std::move(setting)),
      directory_(fresh_directory()),
      machines_{Machine(directory_ + "/east", setting_.on_lmdb),
                Machine(directory_ + "/west", setting_.on_lmdb)},
      life_(&lives_.emplace_back("first", machines_.data(),
                                 Referee(world.truths, setting_.thorough))) {
  seams = {};
}

Simulation::~Simulation() = default;

// People.

bool Simulation::command(Machine& machine, const std::function<void(Host&)>& work) {
  // The referee reads the log at home, and catches up once the session has arrived elsewhere.
  Referee* referee = &machine == life_->home ? &life_->referee : nullptr;
  return Process(world, machine, life_->id, referee).perform(work);
}

void Simulation::resume(Input input) {
  input.id = life_->id;
  if (!first_input_) {
    first_input_ = input;
    first_input_->definition = setting_.agent;
    first_input_->workspace = setting_.has_files ? life_->home->workspace_of(input.id) : "";
  }
  trace("resume " + input.id, input.message);
  start(exists() ? input : *first_input_);
}

void Simulation::start(const Input& input) {
  life_->owner.reset();
  life_->referee.agent_may_change = input.definition || !input.variables.empty();
  auto process = std::make_unique<Process>(world, *life_->home, life_->id, &life_->referee);
  const OpenStore& storage = life_->home->storage();
  process->start([&] {
    return exists() ? resume_owned(storage, storage.store->own(input.id), input)
                    : begin_session(storage, input);
  });
  life_->owner = std::move(process);
  after_step();
}

void Simulation::decide(const Event& decision) {
  command(*life_->home, [&](Host& host) { post_decision(*host.storage, life_->id, decision); });
}

void Simulation::send(const std::string& message) {
  command(*life_->home,
          [&](Host& host) { post_message(*host.storage, {.id = life_->id, .message = message}); });
}

void Simulation::settle_truthfully(const std::string& call) {
  const bool acted = world.truths[call].acts > 0;
  decide(Settled{.call = call, .happened = acted, .result = acted ? "settled" : ""});
}

// The process.

void Simulation::step() {
  require(is_running(), "the story has a process to go on with");
  life_->owner->step();
  after_step();
}

void Simulation::run_until(const std::function<bool()>& reached) {
  for (int steps = 0; !reached(); ++steps) {
    require(steps < 10'000, "a run ends");
    step();
  }
}

void Simulation::run_until_idle() {
  run_until([this] { return !is_running(); });
}

void Simulation::wind_down() {
  life_->owner->wind_down();
  after_step();
}

void Simulation::crash() {
  happened("crash between steps", life_->id);
  end_process();
  check_owners();
}

void Simulation::end_process() {
  life_->owner.reset();
  if (std::ranges::none_of(lives_,
                           [](const Life& life) { return life.owner || life.stale_owner; })) {
    life_->home->restart();
  }
}

void Simulation::after_step() {
  if (life_->owner && life_->owner->has_ended()) {
    end_process();
  }
  check_owners();
}

}  // namespace perdure::sim
