#include "checkpoints/keyed/dry_run.hpp"

#include <algorithm>
#include <deque>
#include <exception>
#include <span>
#include <unordered_map>
#include <utility>

namespace perdure {
namespace {

constexpr std::size_t rows_a_read = 256;

struct Overtaken : std::exception {};

class DryTransaction final : public Transaction {
 public:
  DryTransaction(OrderedKeys& keys, PlannedWrite& planned) : keys_(&keys), planned_(&planned) {}

  [[nodiscard]] std::optional<std::string_view> get(std::string_view key) const override {
    if (const auto edit = planned_->edits.find(key); edit != planned_->edits.end()) {
      return value_after(edit->second);
    }
    const std::string name(key);
    if (!fetched_.contains(name)) {
      prefetch({only(key)});
    }
    const std::optional<std::string>& value = fetched_.at(name);
    return value ? std::optional<std::string_view>(*value) : std::nullopt;
  }

  [[nodiscard]] std::vector<Row> rows(const KeyRange& range, std::size_t limit) const override {
    return edited_rows(std::bind_front(&DryTransaction::stored_rows, this),
                       std::bind_front(&DryTransaction::edits, this), range, limit);
  }

  void put(std::string_view key, std::string_view value) override {
    planned_->edits.insert_or_assign(std::string(key), edit_to(value));
  }

  void erase_range(const KeyRange& range) override {
    for (KeyRange rest = range; rest.first < rest.end; lent_.clear()) {
      const std::vector<Row> going = rows(rest, rows_a_read);
      rest.first = going.size() == rows_a_read ? only(going.back().key).end : rest.end;
      for (const Row& row : going) {
        planned_->edits[std::string(row.key)].clear();
      }
    }
  }

  // Only single keys are kept.
  void prefetch(const std::vector<KeyRange>& ranges) const override {
    for (std::span<const KeyRange> rest = ranges; !rest.empty();) {
      const std::size_t count = std::min(rest.size(), rows_a_read);
      read([&](const Transaction& transaction) {
        for (const auto& [key, end] : rest.first(count)) {
          if (end == only(key).end) {
            fetched_.try_emplace(key, transaction.get(key));
          }
        }
      });
      rest = rest.subspan(count);
    }
  }

  void watch(const std::vector<std::string>& keys) override {
    read([&](const Transaction& transaction) {
      for (const std::string& key : keys) {
        planned_->watched.try_emplace(key, transaction.get(key));
      }
    });
  }

 private:
  void read(const std::function<void(const Transaction&)>& body) const {
    keys_->read([&](const Transaction& transaction) {
      if (!still_holds(transaction, *planned_)) {
        throw Overtaken();
      }
      body(transaction);
    });
  }

  [[nodiscard]] std::vector<Row> stored_rows(const KeyRange& range, std::size_t limit) const {
    std::vector<Row> copies;
    read([&](const Transaction& transaction) {
      copies = transaction.rows(range, limit);
      for (Row& row : copies) {
        row = {lent_.emplace_back(row.key), lent_.emplace_back(row.value)};
      }
    });
    return copies;
  }

  [[nodiscard]] std::vector<Row> edits(const KeyRange& range, std::size_t limit) const {
    std::vector<Row> found;
    for (auto edit = planned_->edits.lower_bound(range.first);
         edit != planned_->edits.end() && edit->first < range.end && found.size() < limit; ++edit) {
      found.push_back({edit->first, edit->second});
    }
    return found;
  }

  OrderedKeys* keys_;
  PlannedWrite* planned_;
  mutable std::unordered_map<std::string, std::optional<std::string>> fetched_;
  mutable std::deque<std::string> lent_;  // What the views of stored rows refer to.
};

}  // namespace

std::optional<PlannedWrite> dry_run(OrderedKeys& keys,
                                    const std::function<void(Transaction&)>& body) {
  PlannedWrite planned;
  try {
    DryTransaction transaction(keys, planned);
    body(transaction);
  } catch (const Overtaken&) {
    return std::nullopt;
  }
  return planned;
}

bool still_holds(const Transaction& transaction, const PlannedWrite& planned) {
  return std::ranges::all_of(planned.watched, [&](const auto& watched) {
    return transaction.get(watched.first) == watched.second;
  });
}

}  // namespace perdure
