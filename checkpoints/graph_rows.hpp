#pragma once

// How a graph's checkpoints are found in its session's log. The rows are a cache of the log, and
// are written with the events that they name. They are listings, so they go with their session, and
// none is ever changed. A fork has rows of its own for the events that it shares.
//
//   s/ID/g/NAMESPACE CHECKPOINT SEQ KIND
//
// NAMESPACE is a hash. CHECKPOINT is the id with its bytes inverted and the byte 255 after them, so
// that the latest comes first. KIND is one letter for the type of the event.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/reader.hpp"

namespace perdure {

// Adds the rows for an entry of session `id`, if its event is one of a graph.
void list_graph(const std::string& id, const Entry& entry, std::vector<SessionListing>& listings);

// The events that are about one checkpoint.
struct GraphEvents {
  std::string cursor;  // Where a search goes on after it.
  Seq checkpointed = 0;
  std::vector<Seq> written;
  bool is_pruned = false;
};

struct GraphSearch {
  std::optional<std::string> ns;  // Nothing for all.
  std::string id;                 // Only that checkpoint, if it is given.
  std::string before;             // Only those with a smaller id, if it is given.
  std::string after;              // A cursor.
};

// Visits the checkpoints of each namespace in turn, latest first, for as long as `visit` returns
// true. With a namespace, the work depends on how many it visits, and not on how many there are.
void search_graph(const Log& log, const GraphSearch& search,
                  const std::function<bool(const GraphEvents&)>& visit);

}  // namespace perdure
