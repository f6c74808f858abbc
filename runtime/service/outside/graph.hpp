#pragma once

// A checkpointer for a graph that runs outside Perdure, such as LangGraph. A thread is a session.
// Bodies and values are texts that come back as they were given.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/types/requester.hpp"

namespace perdure {

struct GraphRequest {
  std::string session;
  std::string ns;
  std::string checkpoint;
};
BOOST_DESCRIBE_STRUCT(GraphRequest, (), (session, ns, checkpoint))

struct ChannelValue {
  std::string channel;
  std::string value;
  bool replaces = false;  // As in GraphValue.
};
BOOST_DESCRIBE_STRUCT(ChannelValue, (), (channel, value, replaces))

struct SaveCheckpointRequest : GraphRequest {
  std::string name = "program";  // As in GraphChange.
  std::string parent;
  std::string body;
  Json::Object metadata;
  std::vector<ChannelValue> values;
  static constexpr std::array required = {"checkpoint"};
};
BOOST_DESCRIBE_STRUCT(SaveCheckpointRequest, (GraphRequest), (name, parent, body, metadata, values))

struct SaveWritesRequest : GraphRequest {
  std::string name = "program";
  std::string task;
  std::string task_path;
  std::vector<ChannelValue> writes;
  static constexpr std::array required = {"checkpoint"};
};
BOOST_DESCRIBE_STRUCT(SaveWritesRequest, (GraphRequest), (name, task, task_path, writes))

struct PruneGraphRequest {
  std::string session;
  // Those whose metadata has one of these as `run_id`. Without it, all but the latest of each
  // namespace.
  std::optional<std::vector<std::string>> runs;
};
BOOST_DESCRIBE_STRUCT(PruneGraphRequest, (), (session, runs))

struct GraphChange {
  std::string session;
  std::string name;            // The program's, should the session be new.
  std::optional<Event> event;  // Nothing if the request would change nothing.
};

[[nodiscard]] GraphChange change_for(const Requester& who, const SaveCheckpointRequest& request);
[[nodiscard]] GraphChange change_for(const Requester& who, const SaveWritesRequest& request);
[[nodiscard]] GraphChange change_for(const Requester& who, const PruneGraphRequest& request);

// What the session's owner records for a change that has an event. It does no I/O, and throws
// unless the session is a program's and can take it.
[[nodiscard]] std::vector<Event> events_for(const Session& session, const GraphChange& change);

// Commits those events, and leaves the session's status as it is; a new one is `done`. False, and
// no change, if the session has an owner.
[[nodiscard]] bool store_if_free(const Requester& who, const GraphChange& change);

struct TaskWrite {
  std::string task;
  std::string channel;
  std::string value;
};
BOOST_DESCRIBE_STRUCT(TaskWrite, (), (task, channel, value))

struct GraphCheckpoint {
  std::string ns;
  std::string checkpoint;
  std::string parent;
  std::string body;
  Json metadata;
  std::vector<ChannelValue> values;
  std::vector<TaskWrite> writes;  // By their tasks' paths, their tasks and their positions.
};
BOOST_DESCRIBE_STRUCT(GraphCheckpoint, (), (ns, checkpoint, parent, body, metadata, values, writes))

struct FindCheckpointsRequest : Paging {
  std::string session;
  std::optional<std::string> ns;  // Nothing for all.
  std::string checkpoint;
  std::string before;
  Json::Object metadata;  // Members that the checkpoint's must have too.
};
BOOST_DESCRIBE_STRUCT(FindCheckpointsRequest, (Paging), (session, ns, checkpoint, before, metadata))

// Each namespace in turn, latest first. A session that does not exist has none. A page of large
// checkpoints may have fewer than the limit.
[[nodiscard]] Paged<GraphCheckpoint> find_checkpoints(const Requester& who,
                                                      const FindCheckpointsRequest& request);

struct ChannelHistoryRequest : GraphRequest {
  std::vector<std::string> channels;
};
BOOST_DESCRIBE_STRUCT(ChannelHistoryRequest, (GraphRequest), (channels))

struct ChannelHistory {
  std::vector<ChannelValue> values;  // Of each channel, in the nearest ancestor that has one.
  std::vector<TaskWrite> writes;     // To each channel since then, oldest first.
};
BOOST_DESCRIBE_STRUCT(ChannelHistory, (), (values, writes))

// What it takes to rebuild channels that a checkpoint, or else the latest, has no value for. It
// reads pruned ancestors too, so no pruning changes the result.
[[nodiscard]] ChannelHistory channel_history(const Requester& who,
                                             const ChannelHistoryRequest& request);

}  // namespace perdure
