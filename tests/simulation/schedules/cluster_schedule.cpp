#include "schedules/cluster_schedule.hpp"

#include <algorithm>
#include <deque>

#include <fmt/format.h>

#include "clients/chat_client.hpp"
#include "clients/rest_client.hpp"
#include "referees/chronicle.hpp"
#include "schedules/people.hpp"
#include "schedules/random_script.hpp"
#include "world/seams.hpp"

namespace perdure::sim {
namespace {

constexpr std::size_t most_sessions = 4;

class Schedule {
 public:
  Schedule(Dice dice, const RandomAgent& agent, StoreKind store, bool chats)
      : dice_(dice), chats_(chats), cluster_(agent.definition.agent, store), client_(cluster_) {}

  void play(std::size_t steps) {
    cluster_.world.script = paying_script(dice_, dice_.among<std::size_t>({0, 1, 1, 3}));
    if (chats_) {
      // A chat's client decides by the status of a failure whether to retry, so it meets many.
      cluster_.world.script.answer =
          [this, usual = cluster_.world.script.answer](const Session& session) {
            return dice_.percent(8) ? Answer{.trouble = Answer::Trouble::refusal} : usual(session);
          };
    }
    network_ = {[this] { return dice_.below(6); }, [this] { return dice_.percent(10); },
                [this] { return dice_.percent(30); }};
    for (std::size_t count = 2 + dice_.below(2), node = 0; node < count; ++node) {
      const bool serves = node == 0 || dice_.percent(50);
      cluster_.add_node(serves, dice_.among<std::size_t>({1, 2, 100}));
    }
    begin_work();
    for (; steps > 0; --steps) {
      make_trouble();
      step_clients();
    }
    trace("the trouble is over");
    cluster_.world.script = calm_script();
    network_ = {};
    see_through();
    client_.check_nothing_was_done_twice();
    for (const std::string& id : referees().roots()) {
      referees().of(id).audit(open_log(cluster_.store(), id).value(), 0);
    }
  }

 private:
  [[nodiscard]] Referees& referees() { return cluster_.world.referees; }

  [[nodiscard]] std::vector<Member> members(const std::string& id) {
    return members_of(referees(), cluster_.store(), id);
  }

  void step_clients() {
    client_.step(network_);
    for (ChatClient& chat : chat_clients_) {
      chat.step(network_);
    }
  }

  [[nodiscard]] bool has_busy_client() const {
    return client_.is_busy() || std::ranges::any_of(chat_clients_, &ChatClient::is_busy);
  }

  void begin_work() {
    using enum ChatClient::Identity;
    const std::string task = fmt::format("Task {}", ++texts_);
    if (!chats_) {
      client_.start(task);
      return;
    }
    const auto identity =
        dice_.among<ChatClient::Identity>({header, header, key, user, retry_header, none});
    chat_clients_.emplace_back(cluster_, task, identity, dice_.percent(30));
  }

  void make_trouble() {
    const std::size_t choice = dice_.below(100);
    Cluster::Node& node = cluster_.nodes()[dice_.below(cluster_.nodes().size())];
    if (choice < 22) {
      steer();
    } else if (choice < 32 && chats_) {
      use_chat();
    } else if (!node.process) {
      cluster_.start(node);
    } else if (node.is_frozen) {
      node.is_frozen = dice_.percent(60);
    } else if (choice >= 97) {
      cluster_.kill(node);
    } else if (choice >= 96) {
      cluster_.signal(node);
    } else if (choice >= 94) {
      cluster_.freeze(node);
    } else {
      run_a_while(node);
    }
  }

  // Mostly in the order of time, but one process may also get far ahead of the others.
  void run_a_while(Cluster::Node& node) {
    const bool alone = dice_.percent(20);
    for (std::size_t moves = 1 + dice_.below(24); moves > 0 && node.process; --moves) {
      if (alone) {
        cluster_.step(node);
      } else {
        cluster_.step_next();
      }
    }
  }

  // Two versions of one message make an edit, once a client has started over.
  void use_chat() {
    ChatClient& chat = chat_clients_[dice_.below(chat_clients_.size())];
    if (dice_.percent(35)) {
      chat.start_over();
    }
    chat.try_again();
    chat.say(dice_.word({"Go on.", "Once more."}));
  }

  void steer() {
    const std::vector<std::string>& roots = referees().roots();
    const bool has_room = roots.size() < most_sessions;
    if (roots.empty()) {
      return;
    }
    const std::string id = dice_.among(roots);
    const Session& stored = referees().of(id).stored();
    const int turns = stored.turn - (stored.conversation.in_turn ? 1 : 0);
    const std::size_t choice = dice_.below(100);
    if (is_workflow(stored.config.agent) && dice_.percent(40)) {
      steer_a_workflow(id);
    } else if (choice < 15 && has_room) {
      begin_work();
    } else if (choice < 30 && has_room && turns > 0 && !chats_) {
      client_.fork(id, static_cast<int>(dice_.below(turns + 1)));
    } else if (const std::vector<Event> decisions = any_decisions(dice_, members(id));
               !decisions.empty()) {
      decide(id, dice_.among(decisions));
    } else if (choice >= 90) {
      client_.decide(id, Cancelled{});
    } else if (choice < 60 && cluster_.has_model() && !chats_) {
      client_.send(id, fmt::format("Message {}.", ++texts_), dice_.percent(30));
    } else {
      client_.resume(id);
    }
  }

  void steer_a_workflow(const std::string& id) {
    if (dice_.percent(25)) {
      seams.now += dice_.among<Milliseconds>({100, 1000, 5000});
    } else if (dice_.percent(10)) {
      client_.decide(id, Cancelled{.undo = true});
    } else {
      client_.signal(id, any_signal(dice_, texts_));
    }
  }

  // What a person has found out about a call in doubt stays true while the request is retried.
  void decide(const std::string& id, Event decision) {
    if (auto* settled = std::get_if<Settled>(&decision)) {
      if (std::ranges::none_of(members(id), [&](const Member& member) {
            return find_in_doubt(member.session, settled->call) != nullptr;
          })) {
        return;
      }
      settled->happened = referees().effects.has_acted(settled->call);
      settled->result = settled->happened ? "settled" : "";
    }
    client_.decide(id, decision);
  }

  // Whether it is the workers' business to move it on.
  [[nodiscard]] bool is_due(const std::string& id) {
    const Referee& referee = referees().of(id);
    const Stopped& run_state = referee.stored().lifecycle.run_state;
    return cluster_.store().is_owned(id) || !referee.has_empty_inbox() ||
           run_state.status == Status::running || run_state.status == Status::sleeping ||
           (run_state.status == Status::interrupted && run_state.cause != StopCause::not_started);
  }

  // A person who always waited for the timers would miss every deadline.
  void run_until_rest(bool waits_for_timers) {
    const auto any_is_due = [this] {
      return std::ranges::any_of(referees().roots(), [this](const auto& id) { return is_due(id); });
    };
    const auto any_is_owed = [this] {
      return std::ranges::any_of(
          referees().roots(), [this](const auto& id) { return referees().is_owed_a_waking(id); });
    };
    for (int moves = 0; has_busy_client() || any_is_due() || (waits_for_timers && any_is_owed());
         ++moves) {
      require(moves < 20'000 || !has_busy_client(), "a request that is retried gets its answer");
      require(moves < 20'000 || !any_is_owed(), "6. a session is woken for its timer or signal");
      require(moves < 20'000, "4. a session that can go on is taken by a worker");
      for (Cluster::Node& node : cluster_.nodes()) {
        node.is_frozen = false;
        if (!node.process) {
          cluster_.start(node);
        }
      }
      cluster_.step_next();
      if (moves % 8 == 0) {
        step_clients();
      }
    }
  }

  // Returns whether it needed anything.
  bool help(const std::string& id) {
    const Status status = referees().of(id).stored().lifecycle.run_state.status;
    if (is_over(referees().of(id).stored()) || status == Status::cancelled) {
      return false;
    }
    const std::vector<Signalled> signals = awaited_signals(members(id), texts_);
    for (const Signalled& signal : signals) {
      client_.signal(id, signal);
    }
    const std::vector<Event> decisions = helpful_decisions(members(id));
    for (const Event& decision : decisions) {
      decide(id, decision);
    }
    // A signal alone has to set the session going.
    if (!signals.empty() && status == Status::waiting) {
      return true;
    }
    if (decisions.empty() &&
        referees().of(id).stored().lifecycle.run_state.cause == StopCause::answer) {
      client_.decide(id, Cancelled{});  // Its client has gone.
    } else if (decisions.empty() ||
               !awaits_decision(referees().of(id).stored().lifecycle.run_state)) {
      client_.resume(id);
    }
    return true;
  }

  void see_through() {
    bool needs_more = true;
    for (int round = 0; needs_more; ++round) {
      require(round < 100, "a session that gets all that it asks for ends");
      run_until_rest(round % 5 == 0);
      std::ranges::for_each(chat_clients_, &ChatClient::try_again);
      run_until_rest(round % 5 == 0);
      needs_more = false;
      for (const std::string& id : referees().roots()) {
        needs_more = help(id) || needs_more;
      }
    }
  }

  Dice dice_;
  bool chats_;
  Cluster cluster_;
  Network network_;
  RestClient client_;
  std::deque<ChatClient> chat_clients_;
  int texts_ = 0;
};

}  // namespace

void play_cluster(const Dice& dice, const RandomAgent& agent, StoreKind store, bool chats,
                  std::size_t steps) {
  Schedule(dice, agent, store, chats).play(steps);
}

}  // namespace perdure::sim
