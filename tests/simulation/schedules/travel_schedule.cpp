#include "schedules/travel_schedule.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "referees/chronicle.hpp"
#include "schedules/people.hpp"
#include "schedules/random_agent.hpp"
#include "schedules/random_script.hpp"
#include "simulation.hpp"
#include "world/seams.hpp"

namespace perdure::sim {
namespace {

constexpr std::size_t most_sessions = 4;

// A decision that comes after its call's deadline is refused.
bool has_timer_due(const Session& session) {
  return std::ranges::any_of(session.calls.open, [](const Call& call) {
    return due_time(call).value_or(INT64_MAX) <= seams.now;
  });
}

// The people around the sessions, and the order in which things happen.
class Schedule {
 public:
  Schedule(Dice dice, const Setting& setting, bool pays)
      : dice_(dice), setting_(&setting), pays_(pays), sim_(setting) {}

  void play(std::size_t steps) {
    sim_.world.script = pays_ ? paying_script(dice_, dice_.among<std::size_t>({0, 1, 3}))
                              : troubled_script(dice_, dice_.among<std::size_t>({1, 4, 4, 10}));
    sim_.world.script.attempt = [this, usual = sim_.world.script.attempt] {
      return dice_.percent(8) ? dice_.among<Attempt>({asking(), asking(), lacking_login()})
                              : usual();
    };
    sim_.resume({.message = has_model() ? "Do the work." : "", .pins = {"Never pay twice."}});
    for (; steps > 0; --steps) {
      sim_.choose(sim_.lives()[dice_.below(sim_.lives().size())]);
      if (!sim_.chosen().is_deleted) {
        make_trouble();
      }
    }
    trace("the trouble is over");
    sim_.world.script = calm_script();
    for (Simulation::Life& life : sim_.lives()) {
      if (life.is_deleted) {
        continue;
      }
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

  [[nodiscard]] bool takes_messages() const {
    return has_model() && !is_rolled_back(sim_.stored().work) &&
           (sim_.referee().has_empty_inbox() ||
            std::ranges::count(sim_.referee().posts(), Event(Cancelled{.undo = true})) == 0);
  }

  [[nodiscard]] std::vector<Member> members() {
    return members_of(sim_.world.referees, sim_.chosen().home->store(), sim_.chosen().id);
  }

  void make_trouble() {
    if (!sim_.exists() && !sim_.is_running()) {
      sim_.resume();
    } else if (is_workflow(setting_->agent.agent) && sim_.exists() &&
               !sim_.stored().lifecycle.moved && dice_.percent(8)) {
      trouble_a_workflow();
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

  void trouble_a_workflow() {
    if (dice_.percent(35)) {
      seams.now += dice_.among<Milliseconds>({100, 1000, 5000});
    } else if (dice_.percent(10)) {
      offer(Cancelled{.undo = true});
    } else {
      signal(any_signal(dice_, signals_));
    }
  }

  void signal(const Signalled& signal) {
    const Status status = members().front().session.lifecycle.run_state.status;
    if (status != Status::done && status != Status::cancelled && !is_over(sim_.stored())) {
      sim_.signal(signal);
    }
  }

  // Those that run at the same time take turns at random, so that their calls race.
  void run_a_while() {
    Simulation::Life& first = sim_.chosen();
    for (std::size_t moves = 1 + dice_.below(pays_ ? 16 : 8); moves > 0; --moves) {
      sim_.choose(sim_.lives()[dice_.below(sim_.lives().size())]);
      if (!sim_.is_running()) {
        sim_.choose(first);
      }
      if (sim_.is_running()) {
        sim_.step();
      }
    }
    sim_.choose(first);
  }

  void trouble_a_run() {
    // Until its first commit, a run that begins or reclaims a session has not done so.
    if (!sim_.exists() || sim_.stored().lifecycle.moved || dice_.percent(88)) {
      run_a_while();
      return;
    }
    if (pays_ && dice_.percent(40)) {
      fork();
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
    // A family has more forks and moves.
    const std::size_t choice = dice_.below(pays_ && dice_.percent(25) ? 12 : 100);
    if (choice < 4) {
      on_a_journey([this] { sim_.export_move(); });
    } else if (choice < 8) {
      fork();
    } else if (choice < 9) {
      sim_.try_barred_source();
    } else if (choice < 10) {
      on_a_journey([this] { sim_.delete_barred_source(); });
    } else if (choice < 11 && sim_.world.referees.roots().size() > 1) {
      on_a_journey([this] { sim_.delete_for_good(); });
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
    const std::size_t before = sim_.lives().size();
    if (turns > 0 && before < most_sessions) {
      on_a_journey([=, this] { sim_.fork(static_cast<int>(dice_.below(turns + 1))); });
    }
    if (sim_.lives().size() > before && dice_.percent(50)) {
      Simulation::Life& parent = sim_.chosen();
      sim_.choose(sim_.lives().back());
      sim_.resume({.trust = true});
      sim_.choose(parent);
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
      const bool applies = std::ranges::any_of(members(), [&](const Member& member) {
        const bool is_for_it = member.id == sim_.chosen().id || is_about_a_call(decision);
        return is_for_it && !validate_event(member.session, decision) &&
               !has_timer_due(member.session);
      });
      require(refusal.kind() == Error::Kind::bad_input && (may_be_running || !applies),
              "a decision that applies is accepted", refusal.what());
    }
  }

  // Returns whether there was one to decide on.
  bool decide_on_a_call() {
    const std::vector<Event> decisions = any_decisions(dice_, members());
    if (!decisions.empty()) {
      offer(dice_.among(decisions));
    }
    return !decisions.empty();
  }

  void interfere() {
    if (const Member last = members().back(); last.id != sim_.chosen().id &&
                                              !validate_event(last.session, Cancelled{}) &&
                                              dice_.percent(50)) {
      sim_.cancel_subagent(last.id);
      return;
    }
    if (!takes_messages()) {
      return;
    }
    if (const std::vector<QueuedItem> queue = members().front().session.conversation.queue;
        !queue.empty() && is_from_user(queue.back()) && dice_.percent(50)) {
      offer(Withdrawn{queued_id(queue.back())});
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
    const bool has_ended = status == Status::done || status == Status::cancelled;
    if (takes_messages() && dice_.percent(has_ended ? 80 : 15)) {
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
    sim_.run_all_until_idle();
    if (sim_.stored().lifecycle.moved && !sim_.has_bundle()) {
      sim_.export_move();
    }
    if (sim_.stored().lifecycle.moved) {
      sim_.import_bundle();
    }
    for (int round = 0;; ++round) {
      sim_.run_all_until_idle();
      if (is_over(sim_.stored()) && sim_.referee().has_empty_inbox()) {
        return;
      }
      require(round < 100, "a session that gets all that it asks for ends");
      for (const Event& decision : helpful_decisions(members())) {
        offer(decision);
      }
      for (const Signalled& awaited : awaited_signals(members(), signals_)) {
        signal(awaited);
      }
      const bool is_cancelled =
          members().front().session.lifecycle.run_state.status == Status::cancelled;
      sim_.resume({.message = is_cancelled && takes_messages() ? "Carry on." : "", .trust = true});
    }
  }

  Dice dice_;
  const Setting* setting_;
  bool pays_;
  Simulation sim_;
  int messages_ = 0;
  int signals_ = 0;
};

}  // namespace

void play_travels(const Dice& dice, const Setting& setting, bool pays, std::size_t steps) {
  Schedule(dice, setting, pays).play(steps);
}

}  // namespace perdure::sim
