#include "checkpoints/postgres/keys.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace perdure {
namespace {

using Records = std::map<std::string, std::optional<std::string>, std::less<>>;

// A key that the transaction watches has changed.
struct Conflict : std::exception {};

bool is_one_key(const KeyRange& range) { return range.end == only(range.first).end; }

SqlValue sql_value(const std::optional<std::string>& record) {
  return record ? SqlValue(*record) : SqlValue(std::nullopt);
}

class RemoteTransaction final : public Transaction {
 public:
  explicit RemoteTransaction(const RemoteKeys::Fetch& fetch) : fetch_(&fetch) {}

  [[nodiscard]] std::optional<std::string_view> get(std::string_view key) const override {
    prefetch({only(key)});
    const auto found = known_.find(key);
    if (found == known_.end() || !found->second) {
      return std::nullopt;
    }
    return *found->second;
  }

  [[nodiscard]] std::vector<Row> rows(const KeyRange& range, std::size_t limit) const override {
    // This transaction may have erased some of the first rows that the database has.
    if (!is_known(range)) {
      fetch({range}, limit == SIZE_MAX || !erased_.empty() ? SIZE_MAX : limit + written_.size());
    }
    std::vector<Row> found;
    for (auto row = known_.lower_bound(range.first);
         row != known_.end() && row->first < range.end && found.size() < limit; ++row) {
      if (row->second) {
        found.push_back({row->first, *row->second});
      }
    }
    return found;
  }

  void put(std::string_view key, std::string_view value) override {
    known_[*written_.emplace(key).first] = value;
  }

  void erase_range(const KeyRange& range) override {
    if (is_one_key(range)) {
      known_[*written_.insert(range.first).first].reset();
    } else if (range.first < range.end) {
      known_.erase(known_.lower_bound(range.first), known_.lower_bound(range.end));
      written_.erase(written_.lower_bound(range.first), written_.lower_bound(range.end));
      note_known(erased_.emplace_back(range));
    }
  }

  void prefetch(const std::vector<KeyRange>& ranges) const override {
    std::vector<KeyRange> wanted = ranges;
    std::erase_if(wanted, [&](const KeyRange& range) { return is_known(range); });
    if (!wanted.empty()) {
      fetch(wanted, SIZE_MAX);
    }
  }

  void watch(const std::vector<std::string>& keys) override {
    std::vector<KeyRange> wanted(keys.size());
    std::ranges::transform(keys, wanted.begin(), only);
    prefetch(wanted);
    for (const std::string& key : keys) {
      watched_.try_emplace(key, get(key));
    }
  }

  [[nodiscard]] bool has_written() const { return !written_.empty() || !erased_.empty(); }

  // Those of write_keys.
  [[nodiscard]] Parameters parameters() const {
    Columns watched({SqlType::bytea, SqlType::bytea});
    Columns erased = watched;
    Columns written = watched;
    for (const auto& [key, record] : watched_) {
      watched.add({key, sql_value(record)});
    }
    for (const auto& [first, end] : erased_) {
      erased.add({first, end});
    }
    for (const std::string& key : written_) {
      written.add({key, sql_value(known_.at(key))});
    }
    Parameters all;
    for (Columns* part : {&watched, &erased, &written}) {
      part->move_to(all);
    }
    return all;
  }

 private:
  [[nodiscard]] bool is_known(const KeyRange& range) const {
    const auto known = known_ranges_.lower_bound(range.end);
    return (is_one_key(range) && known_.contains(range.first)) ||
           (known != known_ranges_.end() && known->second <= range.first);
  }

  // Joins it with those that it touches.
  void note_known(KeyRange range) const {
    auto next = known_ranges_.lower_bound(range.first);
    for (; next != known_ranges_.end() && next->second <= range.end;
         next = known_ranges_.erase(next)) {
      range = {std::min(range.first, next->second), std::max(range.end, next->first)};
    }
    known_ranges_.emplace_hint(next, std::move(range.end), std::move(range.first));
  }

  // The watched keys come along each time, so that no body goes on with reads that disagree. A
  // limit is only for a single range.
  void fetch(std::vector<KeyRange> ranges, std::size_t limit) const {
    Columns bounds({SqlType::bytea, SqlType::bytea});
    for (const auto& [first, end] : ranges) {
      bounds.add({first, end});
    }
    Records now;
    for (const auto& [key, record] : watched_) {
      bounds.add({key, only(key).end});
      now[key];
    }
    Parameters parameters;
    bounds.move_to(parameters);
    parameters.emplace_back(std::max<std::uint64_t>(limit, 1));
    const Rows rows = (*fetch_)(parameters);
    std::size_t count = 0;
    for (int row = 0; row < rows.size(); ++row) {
      const std::string key(rows.bytes(row, 0));
      if (rows.count(row, 2) > ranges.size()) {
        now[key] = rows.bytes(row, 1);
        continue;
      }
      if (!is_known(only(key))) {
        known_[key] = rows.bytes(row, 1);
      }
      if (++count >= limit) {
        ranges.front().end = only(key).end;
      }
    }
    if (now != watched_) {
      throw Conflict();
    }
    for (KeyRange& range : ranges) {
      if (is_one_key(range)) {
        known_.try_emplace(range.first);
      } else if (range.first < range.end) {
        note_known(std::move(range));
      }
    }
  }

  const RemoteKeys::Fetch* fetch_;
  mutable Records known_;  // As this transaction sees them.
  // `known_` has all the rows of these ranges, which lie apart. Each one's start, by its end.
  mutable std::map<std::string, std::string> known_ranges_;
  std::set<std::string> written_;
  std::vector<KeyRange> erased_;  // The database erases these before it stores the written keys.
  Records watched_;
};

}  // namespace

void RemoteKeys::read(const std::function<void(const Transaction&)>& body) {
  body(RemoteTransaction(fetch_));
}

void RemoteKeys::write(const std::function<void(Transaction&)>& body, const Send& send) {
  for (bool is_done = false; !is_done;) {
    RemoteTransaction transaction(fetch_);
    try {
      body(transaction);
      is_done = !transaction.has_written() || send(transaction.parameters());
    } catch (const Conflict&) {
      is_done = false;
    }
  }
}

}  // namespace perdure
