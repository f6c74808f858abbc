#include "checkpoints/graph_rows.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/keys.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr std::size_t namespace_bytes = 32;
constexpr std::size_t tail_bytes = sizeof(Seq) + 1;  // SEQ and KIND.
constexpr std::size_t rows_per_read = 32;

std::string namespace_part(const std::string& ns) { return digest(ns).substr(0, namespace_bytes); }

std::string checkpoint_part(std::string id) {
  for (char& byte : id) {
    byte = static_cast<char>(~byte);
  }
  return id + '\xFF';
}

// Is greater than any key of the checkpoint whose keys start with `start`, and less than the next.
std::string end_of(const std::string& start) { return start + '\xFF'; }

KeyRange searched_range(const std::string& prefix, const GraphSearch& search) {
  const std::string start = prefix + (search.ns ? namespace_part(*search.ns) : "");
  KeyRange range = under(start);
  if (search.ns && !search.id.empty()) {
    range.first = start + checkpoint_part(search.id);
    range.end = end_of(range.first);
  }
  if (search.ns && !search.before.empty()) {
    range.first = std::max(range.first, end_of(start + checkpoint_part(search.before)));
  }
  if (!search.after.empty()) {
    range.first = std::max(range.first, end_of(prefix + search.after));
  }
  return range;
}

// Across namespaces, no range can stand for the conditions on the id.
bool is_wanted(const GraphEvents& events, const GraphSearch& search) {
  if (events.checkpointed == 0) {
    return false;
  }
  const std::string part = events.cursor.substr(namespace_bytes);
  return (search.id.empty() || part == checkpoint_part(search.id)) &&
         (search.before.empty() || part > checkpoint_part(search.before));
}

void note(GraphEvents& events, Seq seq, char kind) {
  if (kind == 'w') {
    events.written.push_back(seq);
  } else if (kind == 'c') {
    events.checkpointed = seq;
    events.is_pruned = false;
  } else {
    events.is_pruned = true;
  }
}

}  // namespace

void list_graph(const std::string& id, const Entry& entry, std::vector<SessionListing>& listings) {
  std::vector<IndexRow> rows;
  const auto add = [&](const GraphPlace& place, char kind) {
    rows.push_back({key_of(id, "g/") + namespace_part(place.ns) + checkpoint_part(place.id) +
                    number_bytes(entry.seq) + kind});
  };
  if (const auto* checkpointed = std::get_if<GraphCheckpointed>(&entry.event)) {
    add(checkpointed->place, 'c');
  } else if (const auto* written = std::get_if<GraphWritten>(&entry.event)) {
    add(written->place, 'w');
  } else if (const auto* pruned = std::get_if<GraphPruned>(&entry.event)) {
    for (const GraphPlace& place : pruned->places) {
      add(place, 'p');
    }
  }
  if (!rows.empty()) {
    listings.push_back({id, fmt::format("graph {}", entry.seq), std::move(rows)});
  }
}

void search_graph(const Log& log, const GraphSearch& search,
                  const std::function<bool(const GraphEvents&)>& visit) {
  const std::string prefix = key_of(log.id, "g/");
  GraphEvents events;
  const auto goes_on = [&] { return !is_wanted(events, search) || visit(events); };
  for (KeyRange range = searched_range(prefix, search); range.first < range.end;) {
    const std::vector<IndexRow> rows = log.store->read_listings({range}, rows_per_read);
    for (const IndexRow& row : rows) {
      const std::string_view key = std::string_view(row.key).substr(prefix.size());
      const std::string_view cursor = key.substr(0, key.size() - tail_bytes);
      if (cursor != events.cursor) {
        if (!goes_on()) {
          return;
        }
        events = {std::string(cursor)};
      }
      // The session's owner may have gone on since the log was opened.
      if (const Seq seq = number_after(cursor, key); seq <= log.head.seq) {
        note(events, seq, key.back());
      }
    }
    range.first = rows.size() < rows_per_read ? range.end : rows.back().key + '\0';
  }
  static_cast<void>(goes_on());
}

}  // namespace perdure
