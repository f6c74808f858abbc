#include "cluster.hpp"

#include <algorithm>
#include <utility>

#include "referees/chronicle.hpp"
#include "runtime/host/fleet.hpp"
#include "runtime/server/serve.hpp"

namespace perdure::sim {
namespace {

constexpr const char* token = "simulated";

void reap(Cluster::Node& node) {
  if (node.process->has_ended()) {
    trace("a server or worker has ended");
    node.process.reset();
  }
}

}  // namespace

Cluster::Cluster(Agent agent, StoreKind store)
    : agent_(std::move(agent)), machine_(world.directory + "/store", store) {
  world.referees.agents_may_change = true;
}

void Cluster::add_node(bool serves, std::size_t max_running) {
  start(nodes_.emplace_back(serves, max_running));
}

void Cluster::start(Node& node) {
  trace(node.serves ? "a server starts" : "a worker starts");
  const ServeOptions options{.fleet = {{agent_.source}, node.max_running}, .token = token};
  const auto program = [options, serves = node.serves, &storage = machine_.storage()] {
    if (serves) {
      serve(storage, options, [](const std::string&) {});
    } else {
      work(storage, options.fleet, [] {});
    }
  };
  node.is_frozen = false;
  node.process = std::make_unique<Daemon>(world, machine_, program);
  reap(node);
}

// NOLINTBEGIN(readability-convert-member-functions-to-static): a node is its cluster's.

void Cluster::kill(Node& node) {
  happened("server or worker killed");
  node.process.reset();
}

void Cluster::signal(Node& node) {
  node.process->signal();
  reap(node);
}

void Cluster::freeze(Node& node) {
  node.process->freeze();
  node.is_frozen = true;
}

void Cluster::step(Node& node) {
  node.process->step();
  reap(node);
}

// NOLINTEND(readability-convert-member-functions-to-static)

bool Cluster::step_next() {
  const auto next_due = [](const Node& node) {
    return node.process && !node.is_frozen ? node.process->next_due() : INT64_MAX;
  };
  Node& next = *std::ranges::min_element(nodes_, {}, next_due);
  if (next_due(next) == INT64_MAX) {
    return false;
  }
  step(next);
  return true;
}

std::shared_ptr<Connection> Cluster::post(std::size_t nth, const std::string& path,
                                          const Json& body, std::vector<Header> headers,
                                          OnResponse on_sent) {
  std::vector<Node*> open;
  for (Node& node : nodes_) {
    if (node.process && !node.is_frozen && node.process->is_listening()) {
      open.push_back(&node);
    }
  }
  if (open.empty()) {
    return nullptr;
  }
  std::string shown;
  for (const auto& [name, value] : headers) {
    shown += " " + name + "=" + value;
  }
  trace("POST " + path + shown, serialize(body));
  headers.push_back({"host", "localhost"});
  headers.push_back({"authorization", std::string("Bearer ") + token});
  Node& node = *open[nth % open.size()];
  auto connection = node.process->connect({"POST", path, std::move(headers), serialize(body)},
                                          std::move(on_sent));
  reap(node);
  return connection;
}

}  // namespace perdure::sim
