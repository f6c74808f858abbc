#include "runtime/service/outside/graph.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include <boost/algorithm/hex.hpp>
#include <fmt/format.h>

#include "checkpoints/graph_rows.hpp"
#include "runtime/service/outside/opening.hpp"
#include "support/error_codes.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A little more than the least that the journal makes a blob of.
constexpr std::size_t part_bytes = 16'400;
constexpr std::size_t page_bytes = std::size_t{4} << 20U;

std::vector<GraphValue> in_parts(const std::vector<ChannelValue>& values) {
  std::vector<GraphValue> cut;
  for (const auto& [channel, value, replaces] : values) {
    cut.push_back({channel, {}, replaces});
    for (std::string_view rest = value; !rest.empty();) {
      cut.back().parts.emplace_back(head(rest, part_bytes));
      rest.remove_prefix(cut.back().parts.back().size());
    }
  }
  return cut;
}

template <class Kind>
Kind event_at(const Log& log, Seq seq) {
  Entry entry = entry_at(log, seq);
  if (Kind* event = std::get_if<Kind>(&entry.event)) {
    return std::move(*event);
  }
  throw Error(Error::Kind::damaged, "the index of the graph of session " + log.id + " is wrong");
}

std::vector<TaskWrite> writes_of(const Log& log, const GraphEvents& events) {
  // A path, a task, a position from 1 or else 0, and for 0 a channel.
  std::map<std::tuple<std::string, std::string, std::size_t, std::string>, TaskWrite> sorted;
  for (const Seq seq : events.written) {
    const auto written = event_at<GraphWritten>(log, seq);
    std::size_t position = 0;
    for (const auto& [channel, parts, replaces] : written.writes) {
      ++position;
      TaskWrite write{written.task, channel, join(parts, "")};
      if (replaces) {
        std::erase_if(sorted, [&](const auto& earlier) {
          return earlier.second.task == write.task && earlier.second.channel == write.channel;
        });
        sorted.try_emplace({written.path, written.task, 0, channel}, std::move(write));
      } else {
        sorted.try_emplace({written.path, written.task, position, ""}, std::move(write));
      }
    }
  }
  std::vector<TaskWrite> writes;
  writes.reserve(sorted.size());
  for (auto& [place, write] : sorted) {
    writes.push_back(std::move(write));
  }
  return writes;
}

std::optional<Log> thread_log(const Requester& who, const std::string& id) {
  return open_log(*who.storage.store, id);
}

Json metadata_of(const GraphCheckpointed& checkpoint) {
  return parse_json(checkpoint.metadata).value_or(Json::Object());
}

// A cursor is an index key's bytes, and a client sees them in hex.
std::string cursor_in(const std::string& after) {
  try {
    return boost::algorithm::unhex(after);
  } catch (const boost::algorithm::hex_decode_error&) {
    throw bad_input("`after` is not the `next` of a page");
  }
}

// The checkpoint of that id, pruned or not. Without an id, the latest that is not pruned.
std::optional<GraphEvents> find_events(const Log& log, const std::string& ns,
                                       const std::string& id) {
  std::optional<GraphEvents> found;
  search_graph(log, {ns, id}, [&](const GraphEvents& events) {
    if (!id.empty() || !events.is_pruned) {
      found = events;
    }
    return !found;
  });
  return found;
}

Journal take_thread(const Requester& who, const GraphChange& change) {
  Store& store = *who.storage.store;
  if (!store.head(change.session)) {
    OpenRequest request;
    request.name = change.name;
    request.id = change.session;
    std::optional<Journal> made = open_program(who, request).journal;
    // Another process may have made it meanwhile, and a checkpoint is no reason to resume it.
    if (made && made->committed() == 0) {
      return std::move(*made);
    }
  }
  Ownership owner = store.own(change.session);
  Session session = load_state(find_session(who.storage, change.session));
  Journal journal(store, std::move(owner), std::move(session));
  journal.drain_inbox(wall_clock());  // Any owner's commit tells the queue that it has seen those.
  return journal;
}

}  // namespace

GraphChange change_for(const Requester&, const SaveCheckpointRequest& request) {
  const GraphPlace place{request.ns, request.checkpoint};
  return {request.session, request.name,
          GraphCheckpointed{place, request.parent, request.body, serialize(request.metadata),
                            in_parts(request.values)}};
}

GraphChange change_for(const Requester&, const SaveWritesRequest& request) {
  const GraphPlace place{request.ns, request.checkpoint};
  return {request.session, request.name,
          GraphWritten{place, request.task, request.task_path, in_parts(request.writes)}};
}

GraphChange change_for(const Requester& who, const PruneGraphRequest& request) {
  const std::optional<Log> log = thread_log(who, request.session);
  GraphPruned pruned;
  std::set<std::string> namespaces;
  const auto consider = [&](const GraphEvents& events) {
    if (!events.is_pruned) {
      const auto found = event_at<GraphCheckpointed>(*log, events.checkpointed);
      const bool is_latest = namespaces.insert(found.place.ns).second;
      if (request.runs
              ? std::ranges::count(*request.runs, as_text(metadata_of(found)["run_id"])) > 0
              : !is_latest) {
        pruned.places.push_back(found.place);
      }
    }
    return true;
  };
  if (log) {
    search_graph(*log, {}, consider);
  }
  if (pruned.places.empty()) {
    return {request.session};
  }
  return {request.session, log->summary.agent, std::move(pruned)};
}

std::vector<Event> events_for(const Session& session, const GraphChange& change) {
  const Agent& agent = session.config.agent;
  if (!agent.is_program) {
    throw bad_input(
        fmt::format("session {} exists, and belongs to the agent {}", change.session, agent.name),
        ErrorCode::another_task, {{"session", change.session}});
  }
  refuse_if_moved(session, change.session);
  throw_if_refused(validate_event(session, change.event.value()));
  return {*change.event, TurnEnded{}};
}

bool store_if_free(const Requester& who, const GraphChange& change) {
  std::optional<Journal> journal;
  try {
    journal.emplace(take_thread(who, change));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::session_busy) {
      throw;
    }
    return false;
  }
  for (Event& event : events_for(journal->session(), change)) {
    journal->record(std::move(event), wall_clock());
  }
  if (journal->committed() == 0) {
    journal->record(Stopped{Status::done}, wall_clock());
  }
  journal->commit();
  return true;
}

Paged<GraphCheckpoint> find_checkpoints(const Requester& who,
                                        const FindCheckpointsRequest& request) {
  const std::optional<Log> log = thread_log(who, request.session);
  Paged<GraphCheckpoint> page;
  std::size_t bytes = 0;
  const auto consider = [&](const GraphEvents& events) {
    if (events.is_pruned) {
      return true;
    }
    const auto found = event_at<GraphCheckpointed>(*log, events.checkpointed);
    const Json metadata = metadata_of(found);
    const auto differs = [&](const Json::Member& wanted) {
      return canonical(metadata[wanted.key]) != canonical(wanted.value);
    };
    if (std::ranges::any_of(request.metadata, differs)) {
      return true;
    }
    page.data.push_back({found.place.ns, found.place.id, found.parent, found.body, metadata});
    GraphCheckpoint& shown = page.data.back();
    shown.writes = writes_of(*log, events);
    for (const GraphValue& value : found.values) {
      shown.values.push_back({value.channel, join(value.parts, "")});
      bytes += shown.values.back().value.size();
    }
    if (page.data.size() == request.limit || bytes > page_bytes) {
      page.next = boost::algorithm::hex_lower(events.cursor);
    }
    return !page.next;
  };
  if (log) {
    search_graph(*log, {request.ns, request.checkpoint, request.before, cursor_in(request.after)},
                 consider);
  }
  return page;
}

ChannelHistory channel_history(const Requester& who, const ChannelHistoryRequest& request) {
  const std::optional<Log> log = thread_log(who, request.session);
  std::optional<GraphEvents> events =
      log ? find_events(*log, request.ns, request.checkpoint) : std::nullopt;
  std::string parent = events ? event_at<GraphCheckpointed>(*log, events->checkpointed).parent : "";
  std::set<std::string> wanted(request.channels.begin(), request.channels.end());
  std::set<std::string> visited;  // A client can give checkpoints that are each other's parents.
  ChannelHistory history;
  while (!wanted.empty() && !parent.empty() && visited.insert(parent).second) {
    events = find_events(*log, request.ns, parent);
    if (!events) {
      break;
    }
    std::vector<TaskWrite> writes = writes_of(*log, *events);
    std::erase_if(writes, [&](const TaskWrite& write) { return !wanted.contains(write.channel); });
    std::ranges::move(writes | std::views::reverse, std::back_inserter(history.writes));
    const auto ancestor = event_at<GraphCheckpointed>(*log, events->checkpointed);
    for (const GraphValue& value : ancestor.values) {
      if (wanted.erase(value.channel) > 0) {
        history.values.push_back({value.channel, join(value.parts, "")});
      }
    }
    parent = ancestor.parent;
  }
  std::ranges::reverse(history.writes);
  return history;
}

}  // namespace perdure
