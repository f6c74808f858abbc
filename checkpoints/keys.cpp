#include "checkpoints/keys.hpp"

#include <fmt/format.h>

namespace perdure {

void Transaction::erase(std::string_view key) { erase_range(only(key)); }

KeyRange only(std::string_view key) { return {std::string(key), std::string(key) + '\0'}; }

KeyRange under(const std::string& prefix) {
  std::string end = prefix.substr(0, prefix.find_last_not_of('\xFF') + 1);
  PERDURE_CHECK(!end.empty());
  end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  return {prefix, std::move(end)};
}

KeyRange following(const std::string& prefix, std::string_view last) {
  return {prefix + std::string(last) + '\0', under(prefix).end};
}

KeyRange numbered(const std::string& prefix, Span numbers) {
  return {prefix + number_bytes(numbers.first), under(prefix + number_bytes(numbers.last)).end};
}

std::string key_of(const std::string& session, std::string_view rest) {
  return fmt::format("s/{}/{}", session, rest);
}

std::uint64_t number_after(std::string_view prefix, std::string_view key) {
  key.remove_prefix(prefix.size());
  return take_number(key);
}

bool any_in(const Transaction& transaction, const KeyRange& range) {
  return !transaction.rows(range, 1).empty();
}

std::vector<std::string> names_under(const Transaction& transaction, const std::string& prefix) {
  std::vector<std::string> names;
  for (const Row& row : transaction.rows(under(prefix))) {
    names.emplace_back(row.key.substr(prefix.size()));
  }
  return names;
}

void put_checked(Transaction& transaction, const std::string& key, std::string_view bytes) {
  transaction.put(key, with_checksum(key, bytes));
}

bool is_sound(Row row) { return has_checksum(row.key, row.value); }
std::string_view checked(Row row) { return without_checksum(row.key, row.value); }

std::optional<std::string_view> get_checked(const Transaction& transaction, std::string_view key) {
  const auto value = transaction.get(key);
  return value ? std::optional(checked({key, *value})) : std::nullopt;
}

std::optional<std::string_view> get_if_sound(const Transaction& transaction, std::string_view key) {
  const auto value = transaction.get(key);
  return value && is_sound({key, *value}) ? std::optional(checked({key, *value})) : std::nullopt;
}

std::uint64_t number_at(const Transaction& transaction, std::string_view key) {
  std::optional<std::string_view> bytes = get_if_sound(transaction, key);
  return bytes ? take_number(*bytes) : 0;
}

}  // namespace perdure
