#pragma once

// The programs that have registered to run the functions of some agents' sessions. For the loop's
// thread only.

#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "runtime/host/fleet.hpp"
#include "runtime/server/rest/client_tool_bridge.hpp"

namespace perdure {

// What a worker has, by name: an agent's functions, or null for a workflow.
using Offer = std::map<std::string, std::shared_ptr<const Caller>>;

// Finds a worker for each session with functions that the fleet runs. A session stays with one for
// as long as it is in memory, so that worker's death is a crash of the session. The fleet and the
// bridge outlive this, and this its handles.
class Workers {
 public:
  Workers(Fleet& fleet, ClientToolBridge& bridge);

  // The fleet claims the sessions of what it offers until the handle is dropped. `on_drained` must
  // not drop it.
  [[nodiscard]] Handle enlist(const std::string& id, Offer offer, ClientToolBridge::Send send,
                              std::function<void()> on_drained);

  // It gets no more sessions, and those that it has go back to the queue once their calls with
  // effects have finished. False if there is no such worker.
  [[nodiscard]] bool drain(const std::string& id);

 private:
  struct Worker {
    std::string id;
    Offer offer;  // Empty once it drains.
    ClientToolBridge::Send send;
    std::function<void()> on_drained;
    std::set<std::string> sessions;
  };

  [[nodiscard]] std::shared_ptr<Worker> choose(const Agent& agent) const;
  [[nodiscard]] Handle assign(const std::string& id, const Session& session);
  void withdraw(Worker& worker);

  Fleet* fleet_;
  ClientToolBridge* bridge_;
  std::list<std::shared_ptr<Worker>> workers_;
};

}  // namespace perdure
