#include "simulation.hpp"

#include <algorithm>

#include "referees/chronicle.hpp"
#include "runtime/sessions/inbox.hpp"

namespace perdure::sim {
namespace {

constexpr int most_steps = 100'000;

}  // namespace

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
      machines_{Machine(world.directory + "/east", setting_.store),
                Machine(world.directory + "/west", setting_.store)} {
  world.referees.thorough = setting_.thorough;
  choose(lives_.emplace_back("first", machines_.data()));
}

Simulation::~Simulation() = default;

void Simulation::choose(Life& life) {
  life_ = &life;
  referee_ = &world.referees.of(life.id);
}

// People.

bool Simulation::command(Machine& machine, const std::function<void(Host&)>& work) {
  return Foreground(world, machine, life_->id).perform(work);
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
  referee_->agent_may_change = input.definition || !input.variables.empty();
  auto process = std::make_unique<Foreground>(world, *life_->home, life_->id);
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

void Simulation::cancel_subagent(const std::string& id) {
  happened("subagent cancelled", id);
  command(*life_->home, [&](Host& host) { post_decision(*host.storage, id, Cancelled{}); });
}

void Simulation::send(const std::string& message) {
  command(*life_->home,
          [&](Host& host) { post_message(*host.storage, {.id = life_->id, .message = message}); });
}

void Simulation::signal(const Signalled& signal) {
  command(*life_->home, [&](Host& host) { post_signal(*host.storage, life_->id, signal); });
}

void Simulation::settle_truthfully(const std::string& call) {
  const bool acted = world.referees.effects.has_acted(call);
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
    require(steps < most_steps, "a run ends");
    step();
  }
}

void Simulation::run_until_idle() {
  run_until([this] { return !is_running(); });
}

void Simulation::run_all_until_idle() {
  Life& before = *life_;
  const auto next_due = [](const Life& life) {
    return life.owner ? life.owner->next_due() : INT64_MAX;
  };
  for (int steps = 0;
       std::ranges::any_of(lives_, [](const Life& life) { return life.owner != nullptr; });
       ++steps) {
    require(steps < most_steps, "a run ends");
    choose(*std::ranges::min_element(lives_, {}, next_due));
    step();
  }
  choose(before);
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
