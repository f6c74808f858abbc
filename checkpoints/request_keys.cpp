#include "checkpoints/request_keys.hpp"

#include <algorithm>
#include <charconv>

#include "checkpoints/family.hpp"
#include "checkpoints/ledger_rows.hpp"

namespace perdure {
namespace {

bool has_request_key(const Event& event, const std::string& key) {
  return std::visit(
      [&](const auto& held) {
        if constexpr (requires { held.key; }) {
          return held.key == key;
        }
        return false;
      },
      event);
}

bool is_in_inbox(const Log& log, const std::string& key) {
  return std::ranges::any_of(inbox_events(log),
                             [&](const Event& event) { return has_request_key(event, key); });
}

// A family shares its rows, so each only says where to look.
bool is_where_row_says(Store& store, const std::string& root, std::string_view seq_digits,
                       const std::string& child, const std::string& key) {
  Seq seq = 0;
  std::from_chars(seq_digits.begin(), seq_digits.end(), seq, 16);
  const std::optional<Log> log = open_log(store, root + child);
  return log && seq > 0 && seq <= log->head.seq && has_request_key(entry_at(*log, seq).event, key);
}

}  // namespace

// The inboxes come first, so that an entry which is recorded meanwhile is among the rows.
bool has_had_request(const Log& log, const std::string& key) {
  constexpr std::size_t seq_digits = 16;
  Store& store = *log.store;
  const auto has_it_posted = [&](const std::string& id) {
    const std::optional<Log> child = open_log(store, id);
    return child && is_in_inbox(*child, key);
  };
  if (is_in_inbox(log, key) || std::ranges::any_of(descendants(store, log.id), has_it_posted)) {
    return true;
  }
  const std::string root = root_of(log.id);
  const std::optional<Log> top = is_child(log.id) ? open_log(store, root) : log;
  if (!top) {
    return false;
  }
  const std::string prefix =
      family_prefix(load_state(*top).provenance.family) + request_key_prefix(key);
  return std::ranges::any_of(store.read_index({{prefix, prefix + '~'}}), [&](const IndexRow& row) {
    return is_where_row_says(
        store, root, std::string_view(row.key).substr(prefix.size(), seq_digits), row.value, key);
  });
}

}  // namespace perdure
