#pragma once

// A schedule of servers and workers on one store, and of clients that retry.

#include <cstddef>

#include "dice.hpp"
#include "schedules/random_agent.hpp"
#include "world/machine.hpp"

namespace perdure::sim {

// If it `chats`, its sessions are begun by chat clients, and else through the REST API.
void play_cluster(const Dice& dice, const RandomAgent& agent, StoreKind store, bool chats,
                  std::size_t steps);

}  // namespace perdure::sim
