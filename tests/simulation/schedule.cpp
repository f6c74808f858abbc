#include "schedule.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "chronicle.hpp"
#include "random_agent.hpp"
#include "random_script.hpp"
#include "simulation.hpp"

namespace perdure::sim {
namespace {

constexpr int agent_count = 1000;
constexpr std::size_t most_sessions = 3;

// The people around the sessions, and the order in which things happen.
class Schedule {
 public:
  Schedule(Dice dice, const Setting& setting) : dice_(dice), setting_(&setting), sim_(setting) {}

  void play(std::size_t steps) {
    sim_.world.script = troubled_script(dice_, dice_.among<std::size_t>({1, 4, 4, 10}));
    sim_.resume({.message = has_model() ? "Do the work." : "", .pins = {"Never pay twice."}});
    for (; steps > 0; --steps) {
      sim_.choose(sim_.lives()[dice_.below(sim_.lives().size())]);
      make_trouble();
    }
    trace("the trouble is over");
    sim_.world.script = calm_script();
    for (Simulation::Life& life : sim_.lives()) {
      sim_.choose(life);
      see_through();
      sim_.thaw_stale_owner();
      if (setting_->thorough) {
        sim_.export_move();
        sim_.import_bundle();
        sim_.delete_barred_source();
      }
      if (const int turn = 1 + static_cast<int>(dice_.below(turns_per_snapshot * 2));
          setting_->thorough || turn <= sim_.stored().turn) {
        sim_.referee().audit(sim_.log(), turn);
      }
    }
  }

 private:
  [[nodiscard]] bool has_model() const { return setting_->agent.agent.model.has_value(); }

  // Loading takes long, and only the inbox can add to what the referee has.
  [[nodiscard]] Session as_shown() const {
    return sim_.referee().has_empty_inbox() ? sim_.stored() : sim_.state();
  }

  void make_trouble() {
    if (!sim_.exists() && !sim_.is_running()) {
      sim_.resume();
    } else if (sim_.is_running()) {
      trouble_a_run();
    } else if (sim_.stored().lifecycle.moved) {
      trouble_a_move();
    } else {
      trouble_a_rest();
    }
    if (dice_.percent(30)) {
      sim_.thaw_stale_owner();
    }
  }

  void trouble_a_run() {
    // Until its first commit, a run that begins or reclaims a session has not done so.
    if (!sim_.exists() || sim_.stored().lifecycle.moved || dice_.percent(91)) {
      sim_.step();
      return;
    }
    switch (dice_.below(10)) {
      case 0:
        sim_.crash();
        break;
      case 1:
        sim_.wind_down();
        break;
      case 2:
        sim_.try_rival();
        break;
      case 3:
        sim_.freeze_owner();
        break;
      case 4:
        fork();
        break;
      case 5:
      case 6:
        interfere();
        break;
      default:
        decide_on_a_call();
    }
  }

  void trouble_a_rest() {
    const std::size_t choice = dice_.below(100);
    if (choice < 5) {
      on_a_journey([this] { sim_.export_move(); });
    } else if (choice < 8) {
      fork();
    } else if (choice < 10) {
      sim_.try_barred_source();
    } else if (choice < 11) {
      sim_.delete_barred_source();
    } else if (choice < 17) {
      interfere();
    } else if (choice > 70 || !decide_on_a_call()) {
      resume_somehow();
    }
  }

  // These make few commits, and would seldom meet a mishap at the usual rate.
  void on_a_journey(const std::function<void()>& travel) {
    auto& mishap_at = sim_.world.script.mishap_at;
    auto usual = std::exchange(mishap_at, troubled_script(dice_, 12).mishap_at);
    travel();
    mishap_at = std::move(usual);
  }

  void trouble_a_move() {
    const std::size_t choice = dice_.below(100);
    if (choice < 25) {
      sim_.try_barred_source();
    } else if (choice < 30 && sim_.can_reclaim()) {
      sim_.reclaim();
    } else if (choice < 34 || !sim_.has_bundle()) {
      sim_.export_move();
    } else {
      on_a_journey([this] { sim_.import_bundle(dice_.percent(80)); });
    }
  }

  void fork() {
    const int turns = sim_.stored().turn - (sim_.stored().conversation.in_turn ? 1 : 0);
    if (turns > 0 && sim_.lives().size() < most_sessions) {
      on_a_journey([=, this] { sim_.fork(static_cast<int>(dice_.below(turns + 1))); });
    }
  }

  void offer(const Event& decision) {
    try {
      if (const auto* settled = std::get_if<Settled>(&decision)) {
        sim_.settle_truthfully(settled->call);
      } else {
        sim_.decide(decision);
      }
    } catch (const Error& refusal) {
      const bool may_be_running = sim_.is_running() && std::holds_alternative<Settled>(decision);
      require(refusal.kind() == Error::Kind::bad_input &&
                  (may_be_running || validate_event(sim_.state(), decision)),
              "a decision that applies is accepted", refusal.what());
    }
  }

  // Returns whether there was one to decide on.
  bool decide_on_a_call() {
    const Session session = as_shown();
    std::vector<Event> decisions;
    decisions.reserve(session.calls.in_doubt.size() + session.calls.open.size());
    for (const Call& unknown : session.calls.in_doubt) {
      decisions.emplace_back(Settled{.call = unknown.id});
    }
    for (const Call& call : session.calls.open) {
      if (call.state == CallState::waiting) {
        decisions.push_back(dice_.percent(80) ? Event(Approved{.call = call.id})
                                              : Denied{.call = call.id, .reason = secret});
      } else if (call.state != CallState::proposed && dice_.percent(25)) {
        decisions.emplace_back(Settled{.call = call.id});
      }
    }
    if (!decisions.empty()) {
      offer(dice_.among(decisions));
    }
    return !decisions.empty();
  }

  void interfere() {
    if (!has_model()) {
      return;
    }
    const std::vector<Entry>& entries = sim_.referee().entries();
    const Entry& recent =
        entries[entries.size() - 1 - dice_.below(std::min<Seq>(entries.size(), 20))];
    const std::vector<Pinned>& pins = sim_.stored().work.pins;
    if (message_of({}, recent)) {
      offer(Excluded{recent.seq});
    } else if (!pins.empty() && dice_.percent(25)) {
      offer(Unpinned{dice_.among(pins).text});
    } else if (dice_.percent(50)) {
      offer(Cancelled{});
    } else {
      sim_.send(any_message());
    }
  }

  std::string any_message() {
    return fmt::format("{} {}.", dice_.word({"Message", "What was ok in", secret}), ++messages_);
  }

  void resume_somehow() {
    const Status status = sim_.stored().lifecycle.run_state.status;
    Input input{.trust = true};
    const bool is_over = status == Status::done || status == Status::cancelled;
    if (has_model() && dice_.percent(is_over ? 80 : 15)) {
      input.message = any_message();
      input.labels.override.mode = dice_.percent(25) ? dice_.word(context_modes) : "";
      if (dice_.percent(20)) {
        input.pins = {fmt::format("Pin {}.", messages_)};
      }
      if (dice_.percent(10)) {
        input.definition = setting_->agent;
        input.definition->agent.role.text += fmt::format(" As of {}.", messages_);
      }
    } else if (status == Status::done && dice_.percent(90)) {
      return;
    }
    sim_.resume(std::move(input));
  }

  void see_through() {
    sim_.run_until_idle();
    if (sim_.stored().lifecycle.moved && !sim_.has_bundle()) {
      sim_.export_move();
    }
    if (sim_.stored().lifecycle.moved) {
      sim_.import_bundle();
    }
    for (int round = 0;; ++round) {
      sim_.run_until_idle();
      if (sim_.stored().lifecycle.run_state.status == Status::done &&
          sim_.referee().has_empty_inbox()) {
        return;
      }
      require(round < 100, "a session that gets all that it asks for ends");
      const Session session = as_shown();
      for (const Call& unknown : session.calls.in_doubt) {
        offer(Settled{.call = unknown.id});
      }
      for (const std::string& call : waiting_calls(session)) {
        offer(Approved{.call = call});
      }
      sim_.resume(
          {.message = session.lifecycle.run_state.status == Status::cancelled ? "Carry on." : "",
           .trust = true});
    }
  }

  Dice dice_;
  const Setting* setting_;
  Simulation sim_;
  int messages_ = 0;
};

std::uint64_t play(const Dice& dice, const Setting& setting, std::size_t steps) {
  chronicle.fingerprint = 0;
  Schedule(dice, setting).play(steps);
  return chronicle.fingerprint;
}

}  // namespace

void play_schedule(int seed) {
  Dice dice(seed);
  const bool on_lmdb = seed % 600 == 0;
  const bool with_notes = seed % 1200 == 0;
  const RandomAgent& agent = random_agent(static_cast<int>(dice.below(agent_count)), with_notes);
  const std::size_t steps = dice.percent(on_lmdb ? 25 : 1) ? 150 : 10 + dice.below(16);
  Setting setting{.agent = agent.definition,
                  .has_files = dice.percent(on_lmdb ? 25 : 10),
                  .on_lmdb = on_lmdb,
                  .thorough = seed % 300 == 0};
  if (chronicle.traces) {
    fmt::print("Seed {} has the agent\n{}\n", seed, agent.toml);
  }
  const std::uint64_t fingerprint = play(dice, setting, steps);
  if (on_lmdb) {
    happened("schedule on LMDB", "it is played again, in memory unless it keeps notes");
    const Chronicle first = chronicle;
    setting.on_lmdb = with_notes;
    require(play(dice, setting, steps) == fingerprint,
            "a seed gives the same commits and requests every time, in either store");
    chronicle = first;
  }
}

}  // namespace perdure::sim
