#pragma once

// The checkpoints of a graph that runs outside Perdure, such as a thread of LangGraph. Their texts
// mean nothing here. They are in the log alone, and each of these events is a turn, so that a fork
// can start from any of them.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace perdure {

inline constexpr std::size_t max_graph_id_bytes = 128;

struct GraphPlace {
  std::string ns;  // Empty for the graph itself; each run of a subgraph has its own.
  std::string id;  // Within a namespace, a later checkpoint has a greater id.
  bool operator==(const GraphPlace&) const = default;
};

struct GraphValue {
  std::string channel;
  // Its text, cut so that a value that grows at its end shares blobs with its earlier versions.
  std::vector<std::string> parts;
  // A write is known by its task and its position, and the first one stays. With this, it is known
  // by its task and its channel, and the last one stays.
  bool replaces = false;
  bool operator==(const GraphValue&) const = default;
};

struct GraphCheckpointed {
  static constexpr std::string_view type = "graph_checkpointed";
  GraphPlace place;
  std::string parent;  // The id of the checkpoint that it follows.
  std::string body;
  std::string metadata;  // A JSON object.
  std::vector<GraphValue> values;
  bool operator==(const GraphCheckpointed&) const = default;
};

// What a task that started from a checkpoint has written. It can come before that checkpoint.
struct GraphWritten {
  static constexpr std::string_view type = "graph_written";
  GraphPlace place;
  std::string task;
  std::string path;
  std::vector<GraphValue> writes;
  bool operator==(const GraphWritten&) const = default;
};

// These checkpoints are no longer found, except as the ancestors of those that are.
struct GraphPruned {
  static constexpr std::string_view type = "graph_pruned";
  std::vector<GraphPlace> places;
  bool operator==(const GraphPruned&) const = default;
};

}  // namespace perdure
