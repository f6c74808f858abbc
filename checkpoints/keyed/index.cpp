#include "checkpoints/keyed/index.hpp"

#include <algorithm>

#include "support/error_codes.hpp"

namespace perdure {
namespace {

std::string twin_of(std::string_view key) { return std::string(twin_prefix).append(key); }

// A twin holds only the checksum of its row.
std::string_view twin_value(std::string_view record) {
  return record.substr(0, sizeof(std::uint64_t));
}

}  // namespace

void apply_changes(Transaction& transaction, const std::vector<IndexChange>& changes) {
  for (const auto& [key, value] : changes) {
    if (value) {
      const std::string record = with_checksum(key, *value);
      transaction.put(key, record);
      transaction.put(twin_of(key), twin_value(record));
    } else {
      transaction.erase(key);
      transaction.erase(twin_of(key));
    }
  }
}

std::vector<Row> index_rows(const Transaction& transaction, const KeyRange& range) {
  std::vector<Row> rows = transaction.rows(range);
  const std::vector<Row> twins = transaction.rows({twin_of(range.first), twin_of(range.end)});
  const auto agree = [](const Row& row, const Row& twin) {
    return is_sound(row) && twin_value(row.value) == twin.value;
  };
  if (!std::ranges::equal(rows, twins, agree)) {
    throw Error(Error::Kind::damaged, "an index of the store is damaged", ErrorCode::store_damaged);
  }
  return rows;
}

}  // namespace perdure
