#include "checkpoints/lmdb/records.hpp"

#include <fmt/core.h>

namespace perdure {

std::uint64_t number_after(std::string_view prefix, std::string_view key) {
  key.remove_prefix(prefix.size());
  return take_number(key);
}

std::string head_key(const std::string& session) { return "h/" + session; }

std::string key_of(const std::string& session, std::string_view rest) {
  return fmt::format("s/{}/{}", session, rest);
}

void put_checked(Transaction& transaction, const std::string& key, std::string_view bytes) {
  transaction.put(key, with_checksum(key, bytes));
}

bool is_sound(Transaction::Row row) { return has_checksum(row.key, row.value); }
std::string_view checked(Transaction::Row row) { return without_checksum(row.key, row.value); }

std::optional<std::string_view> get_checked(const Transaction& transaction, std::string_view key) {
  const auto value = transaction.get(key);
  return value ? std::optional(checked({key, *value})) : std::nullopt;
}

void for_each_key(const Transaction& transaction, const std::string& prefix,
                  const std::function<void(const std::string&)>& visit) {
  std::string key = prefix;
  while (const auto row = transaction.seek(key, prefix)) {
    key = row->key;
    visit(key);
    key += '\0';
  }
}

void erase_all(Transaction& transaction, const std::string& prefix) {
  for_each_key(transaction, prefix, [&](const std::string& key) { transaction.erase(key); });
}

void erase_numbered(Transaction& transaction, const std::string& prefix, Span numbers) {
  while (numbers.first <= numbers.last) {
    const auto row = transaction.seek(prefix + number_bytes(numbers.first), prefix);
    if (!row || number_after(prefix, row->key) > numbers.last) {
      return;
    }
    transaction.erase(row->key);
  }
}

void mark_format(Transaction& transaction) {
  if (get_checked(transaction, format_key) != format_version) {
    put_checked(transaction, std::string(format_key), format_version);
  }
}

}  // namespace perdure
