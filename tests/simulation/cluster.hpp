#pragma once

// Servers and workers that share one store and one agent, and the network in front of them. The
// caller says which process moves next.

#include <memory>
#include <string>
#include <vector>

#include "support/json.hpp"
#include "world/daemon.hpp"

namespace perdure::sim {

class Cluster {
 public:
  struct Node {
    bool serves = false;  // Otherwise it is a worker.
    std::size_t max_running = 0;
    std::unique_ptr<Daemon> process;  // Null while it is down.
    bool is_frozen = false;
  };

  Cluster(Agent agent, StoreKind store);  // Its processes read the agent's file.

  World world;

  [[nodiscard]] std::vector<Node>& nodes() { return nodes_; }
  void add_node(bool serves, std::size_t max_running);

  void start(Node& node);
  void kill(Node& node);
  void signal(Node& node);
  void freeze(Node& node);
  void step(Node& node);

  // The move that is due first. Returns whether any process could make one.
  bool step_next();

  // To the `nth` of the servers that can take it. Null if none can.
  [[nodiscard]] std::shared_ptr<Connection> post(std::size_t nth, const std::string& path,
                                                 const Json& body, std::vector<Header> headers,
                                                 OnResponse on_sent);

  [[nodiscard]] Store& store() const { return machine_.store(); }
  [[nodiscard]] const std::string& agent_name() const { return agent_.name; }
  [[nodiscard]] bool has_model() const { return agent_.model.has_value(); }

 private:
  Agent agent_;
  Machine machine_;
  std::vector<Node> nodes_;
};

}  // namespace perdure::sim
