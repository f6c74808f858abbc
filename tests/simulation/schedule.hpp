#pragma once

namespace perdure::sim {

// Plays all that the seed determines: an agent, a time of trouble, and then a calm in which every
// session must get done. Returns only if every promise held.
void play_schedule(int seed);

}  // namespace perdure::sim
