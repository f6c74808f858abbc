#include "runtime/operations/worker.hpp"

#include <cmath>

#include "runtime/operations/fleet.hpp"
#include "runtime/operations/served_agents.hpp"

namespace perdure {

void work(const Place& place, const WorkerOptions& options, const std::function<void()>& on_ready) {
  Host host(place);
  host.guarded_files = files_of_agents(options.agent_files);
  Fleet fleet(host, read_served_agents(options.agent_files), options.max_running,
              [](const std::string&, const Session&, const Entry&) {});
  fleet.start_claiming();
  const bool ended = false;
  fleet.run_until_signal(std::llround(options.grace * 1000), ended, on_ready);
}

}  // namespace perdure
