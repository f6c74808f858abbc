#include "schedules/schedule.hpp"

#include <functional>

#include <fmt/format.h>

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

Play travels(Dice dice, int seed, Breed breed) {
  const bool pays = breed >= Breed::payer;
  const Setting setting{.agent = any_agent(dice, breed).definition,
                        .has_files = dice.percent(10),
                        .thorough = seed % 300 < 10 || seed % 300 == 50};
  const bool is_long = dice.percent(seed % 100 == 0 ? 25 : 1);
  const std::size_t scale = pays ? 3 : 1;
  const std::size_t steps = is_long ? 200 : (10 + dice.below(20)) * scale;
  return [=](StoreKind store) {
    Setting here = setting;
    here.store = {store.on_lmdb, store.is_shared && !setting.has_files};
    play_travels(dice, here, pays, steps);
  };
}

Play cluster(Dice dice, Breed breed) {
  const bool chats = breed == Breed::chat;
  const RandomAgent& agent = any_agent(dice, breed);
  const std::size_t steps = 30 + dice.below(60);
  return [=, &agent](StoreKind store) { play_cluster(dice, agent, store, chats, steps); };
}

Play play_of(const Dice& dice, int seed) {
  const std::string_view kind = kind_of_schedule(seed);
  if (kind == "session") {
    return travels(dice, seed, seed % 100 == 0 ? Breed::with_notes : Breed::any);
  }
  if (kind == "chat") {
    return cluster(dice, Breed::chat);
  }
  const Breed breed = kind.ends_with("workflow") ? Breed::workflow : Breed::payer;
  return kind.starts_with("serv") ? cluster(dice, breed) : travels(dice, seed, breed);
}

std::uint64_t fingerprint_of(const Play& play, StoreKind store) {
  chronicle.fingerprint = 0;
  play(store);
  return chronicle.fingerprint;
}

}  // namespace

void play_schedule(int seed) {
  Dice dice(seed);
  const StoreKind store{.on_lmdb = seed % 600 < 10 || seed % 600 / 2 == 26,
                        .is_shared = dice.percent(30)};
  const Play play = play_of(dice, seed);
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
