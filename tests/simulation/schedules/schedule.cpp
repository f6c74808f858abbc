#include "schedules/schedule.hpp"

#include <functional>

#include <fmt/core.h>

#include "referees/chronicle.hpp"
#include "schedules/cluster_schedule.hpp"
#include "schedules/random_agent.hpp"
#include "schedules/travel_schedule.hpp"

namespace perdure::sim {
namespace {

constexpr int agent_count = 500;

using Play = std::function<void(StoreKind)>;

const RandomAgent& any_agent(Dice& dice, Breed breed) {
  const RandomAgent& agent = random_agent(static_cast<int>(dice.below(agent_count)), breed);
  if (chronicle.traces) {
    fmt::print("The agent is\n{}\n", agent.toml);
  }
  return agent;
}

Play travels(Dice dice, int seed, bool pays) {
  const Breed plain = seed % 100 == 0 ? Breed::with_notes : Breed::any;
  const Setting setting{.agent = any_agent(dice, pays ? Breed::payer : plain).definition,
                        .has_files = dice.percent(10),
                        .thorough = seed % 300 < 10};
  const bool is_long = dice.percent(seed % 100 == 0 ? 25 : 1);
  const std::size_t scale = pays ? 3 : 1;
  const std::size_t steps = is_long ? 200 : (10 + dice.below(20)) * scale;
  return [=](StoreKind store) {
    Setting here = setting;
    here.store = {store.on_lmdb, store.is_shared && !setting.has_files};
    play_travels(dice, here, pays, steps);
  };
}

Play cluster(Dice dice, bool chats) {
  const RandomAgent& agent = any_agent(dice, chats ? Breed::chat : Breed::payer);
  const std::size_t steps = 30 + dice.below(60);
  return [=, &agent](StoreKind store) { play_cluster(dice, agent, store, chats, steps); };
}

std::uint64_t fingerprint_of(const Play& play, StoreKind store) {
  chronicle.fingerprint = 0;
  play(store);
  return chronicle.fingerprint;
}

}  // namespace

void play_schedule(int seed) {
  Dice dice(seed);
  const StoreKind store{.on_lmdb = seed % 600 < 10, .is_shared = dice.percent(30)};
  const std::string_view kind = kind_of_schedule(seed);
  const Play play = kind == "session" || kind == "family" ? travels(dice, seed, kind == "family")
                                                          : cluster(dice, kind == "chat");
  const std::uint64_t fingerprint = fingerprint_of(play, store);
  if (store.on_lmdb) {
    happened("schedule on LMDB", "it is played again in memory");
    const Chronicle first = chronicle;
    require(fingerprint_of(play, {.is_shared = store.is_shared}) == fingerprint,
            "a seed gives the same commits and requests every time, in either store");
    chronicle = first;
  }
}

}  // namespace perdure::sim
