// The routes of a graph's checkpointer. What it saves goes through the session's Driver if a
// program holds the session here, and otherwise through an ownership that lasts for the one
// request.

#include <memory>
#include <optional>
#include <utility>

#include "checkpoints/records.hpp"
#include "runtime/server/streams/streams.hpp"
#include "runtime/service/outside/graph.hpp"

namespace perdure {
namespace {

using Change = std::shared_ptr<const GraphChange>;

// False if the session does not run here.
bool tell_driver(ApiCall& call, const Change& change) {
  Fleet& fleet = call.backend.fleet;
  const auto last = std::make_shared<std::optional<Seq>>();
  Watcher watcher;
  watcher.on_entry = [&call, last](const Session&, const Entry& entry) {
    if (entry.seq == *last) {
      call.answer([&] { call.reply.send({200, "{}"}); });
    }
  };
  watcher.on_stop = [&call](const std::string&) {
    call.answer([] { throw HttpError(409, "the session was let go, so this may not be stored"); });
  };
  const auto propose = [kept = call.shared_from_this(), change, last](const Session& session) {
    std::vector<Event> events;
    kept->answer([&] {
      events = events_for(session, *change);
      *last = session.seq + events.size();
    });
    return events;
  };
  Handle watching = fleet.watch(change->session, std::move(watcher));
  if (!fleet.tell(change->session, propose)) {
    return false;
  }
  call.reply.keep(std::move(watching));
  return true;
}

void store(ApiCall& call, const Change& change) {
  if (tell_driver(call, change)) {
    return;
  }
  call.backend.jobs.run(call, Lane::steering, [&call, change] {
    return [&call, change, is_stored = store_if_free(call.who, *change)] {
      call.answer([&] {
        if (is_stored) {
          call.reply.send({200, "{}"});
        } else if (!tell_driver(call, change)) {
          throw session_is_busy(change->session);
        }
      });
    };
  });
}

template <class Fields>
Operation changing() {
  const auto handle = [](ApiCall& call) {
    call.backend.jobs.run(call, Lane::quick, [&call] {
      const auto change =
          std::make_shared<const GraphChange>(change_for(call.who, from_json<Fields>(call.fields)));
      return [&call, change] {
        call.answer([&] { change->event ? store(call, change) : call.reply.send({200, "{}"}); });
      };
    });
  };
  return {takes<Fields>(), {gives<Json::Object>()}, handle};
}

}  // namespace

Routes graph_routes() {
  const std::string graph = "/v1/sessions/{id}/graph";
  // A program's last step is saved while the server stops.
  const RouteTraits saves{.is_open_while_stopping = true};
  return {
      {"POST", graph + "/checkpoints", "saveGraphCheckpoint",
       "Save a checkpoint of an outside graph", changing<SaveCheckpointRequest>(), saves},
      {"POST", graph + "/writes", "saveGraphWrites", "Save what a task of the graph has written",
       changing<SaveWritesRequest>(), saves},
      {"POST", graph + "/prune", "pruneGraph",
       "Hide the checkpoints of some runs, or all but the latest", changing<PruneGraphRequest>()},
      {"POST", graph + "/search", "findGraphCheckpoints", "Find checkpoints, latest first",
       operation(find_checkpoints)},
      {"POST", graph + "/history", "getChannelHistory",
       "Get what rebuilds channels that a checkpoint has no value for",
       operation(channel_history)}};
}

}  // namespace perdure
