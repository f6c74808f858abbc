#include "runtime/sessions/move_marks.hpp"

#include <vector>

#include "checkpoints/keys.hpp"

namespace perdure {
namespace {

std::string arrival_key(const Moved& move) { return "move/out/" + move.ticket; }

}  // namespace

bool is_leaving(Store& store, const std::string& id, const Lifecycle& lifecycle) {
  return lifecycle.is_wanted && store.is_owned(move_lock(id));
}

std::string arrival_url(Store& store, const Moved& move) {
  const std::vector<IndexRow> rows = store.read_index({only(arrival_key(move))});
  return rows.empty() ? "" : rows.front().value;
}

void mark_arrival(Store& store, const Moved& move, const std::string& url) {
  store.write_index({{arrival_key(move), url}});
}

bool is_unfinished(Store& store, const Moved& move) {
  return !move.ticket.empty() && arrival_url(store, move).empty();
}

}  // namespace perdure
