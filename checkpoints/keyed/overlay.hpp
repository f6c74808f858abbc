#pragma once

// Rows as they will be once some edits have been made to them. An edit is a row too: empty if its
// key is erased, and otherwise one byte and the new value. So damage to a byte cannot turn one
// into the other.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/keys.hpp"

namespace perdure {

using Edits = std::map<std::string, std::string, std::less<>>;  // By key.

[[nodiscard]] std::string edit_to(std::string_view value);
[[nodiscard]] std::optional<std::string_view> value_after(std::string_view edit);
void make_edit(Transaction& transaction, Row edit);

// Gives the first rows of a range, as Transaction::rows() does.
using RowSource = std::function<std::vector<Row>(const KeyRange&, std::size_t)>;

[[nodiscard]] std::vector<Row> edited_rows(const RowSource& rows, const RowSource& edits,
                                           KeyRange range, std::size_t limit);

// A transaction as it is with the edits that it stores under `prefix`. A write takes the place of
// its key's edit. It refers to `stored`, which is only read unless this is written.
class Overlay final : public Transaction {
 public:
  Overlay(const Transaction& stored, std::string prefix)
      : stored_(&stored), prefix_(std::move(prefix)) {}
  Overlay(Transaction& stored, std::string prefix)
      : stored_(&stored), writable_(&stored), prefix_(std::move(prefix)) {}

  [[nodiscard]] std::optional<std::string_view> get(std::string_view key) const override;
  [[nodiscard]] std::vector<Row> rows(const KeyRange& range, std::size_t limit) const override;
  void put(std::string_view key, std::string_view value) override;
  void erase_range(const KeyRange& range) override;

 private:
  [[nodiscard]] KeyRange edits_of(const KeyRange& range) const;

  const Transaction* stored_;
  Transaction* writable_ = nullptr;
  std::string prefix_;
};

}  // namespace perdure
