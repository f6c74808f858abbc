#pragma once

// A Simulation in the words of a test that tells one story.

#include <algorithm>
#include <string>
#include <vector>

#include "simulation.hpp"
#include "testing.hpp"

namespace perdure::sim {

class Story : public Simulation {
 public:
  explicit Story(const std::string& agent_toml, bool has_files = false)
      : Simulation({.agent = parse_agent(agent_toml),
                    .has_files = has_files,
                    .store = {.on_lmdb = true},
                    .thorough = true}) {}

  void will_call(std::vector<ProposedCall> calls) {
    world.script.answers.push_back({{.calls = std::move(calls)}});
  }

  void will_say(const std::string& text) { world.script.answers.push_back({{.text = text}}); }

  // When the boundary is next crossed for the `nth` time.
  void will_suffer(Mishap mishap, Boundary where, int nth = 1) {
    world.script.mishap_at = [=](Boundary crossed) mutable {
      return crossed == where && --nth == 0 ? mishap : Mishap::none;
    };
  }

  void say(const std::string& message) { resume({.message = message}); }

  void resume_until_idle() {
    resume();
    run_until_idle();
  }

  void run_until_tool_acts() {
    run_until([this, before = world.acts] { return world.acts != before; });
  }

  void run_until_call_is(CallState stage) {
    run_until(
        [=, this] { return std::ranges::count(stored().calls.open, stage, &Call::state) > 0; });
  }

  [[nodiscard]] const Session& live() const { return chosen().owner->session(); }
  [[nodiscard]] Status status() const { return status_of(state()); }
  [[nodiscard]] int times_acted(const std::string& tool) { return world.acts[tool]; }
  [[nodiscard]] const std::string& last_request() const {
    return referee().requests.last_request();
  }

  [[nodiscard]] std::vector<Outcome> outcomes() const {
    std::vector<Outcome> all;
    for (const Entry& entry : referee().entries()) {
      if (const auto* finished = std::get_if<CallFinished>(&entry.event)) {
        all.push_back(finished->outcome);
      }
    }
    return all;
  }
};

}  // namespace perdure::sim
