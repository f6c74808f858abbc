#pragma once

// Ordered keys with transactions: what a database has to give for notes to be kept in it. On LMDB
// and in memory, sessions are kept on them too. docs/internals/storage-format.md lists the keys.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/records.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

// A record as it is stored. It starts with a checksum, unless only its key matters.
struct Row {
  std::string_view key;
  std::string_view value;
};

// It belongs to one thread, and sees its own writes. The views that it gives last until it ends or
// next writes. A row that is not found was never there, or was erased: if the database can tell
// that damage hides one, it throws.
class Transaction {
 public:
  virtual ~Transaction() = default;

  [[nodiscard]] virtual std::optional<std::string_view> get(std::string_view key) const = 0;

  // The first `limit` of the range, in order.
  [[nodiscard]] virtual std::vector<Row> rows(const KeyRange& range,
                                              std::size_t limit = SIZE_MAX) const = 0;

  virtual void put(std::string_view key, std::string_view value) = 0;
  virtual void erase_range(const KeyRange& range) = 0;
  void erase(std::string_view key);

  // These two are for a remote database, whose transactions hold no lock between their reads.
  // prefetch() gets in one round trip what would take one for each range. After watch(), the
  // transaction starts again if another changes one of these keys before it ends. So a write must
  // watch, before it reads anything else, a key that each of its rivals changes.
  virtual void prefetch(const std::vector<KeyRange>&) const {}
  virtual void watch(const std::vector<std::string>&) {}
};

// Any thread may use it. Transactions do not nest.
class OrderedKeys {
 public:
  virtual ~OrderedKeys() = default;

  virtual void read(const std::function<void(const Transaction&)>& body) = 0;

  // Atomic and durable. `body` may run more than once, and nothing changes if it throws.
  virtual void write(const std::function<void(Transaction&)>& body) = 0;

  // The same, for one that may be too long for other writers to wait for. `body` must watch() as it
  // would for a remote database.
  virtual void write_large(const std::function<void(Transaction&)>& body) { write(body); }

  // These two are for a database that damage can set back by one commit without a trace.
  // write_twice() is a write that outlasts such a step back. If it throws, the write may have
  // happened. Others can read it a moment before it is durable, so whoever is going to report what
  // a read gave calls await_durable() after that read.
  virtual void write_twice(const std::function<void(Transaction&)>& body) { write(body); }
  virtual void await_durable() {}

  // A read that gives what `body` returns.
  template <class Body>
  [[nodiscard]] auto query(const Body& body) {
    std::invoke_result_t<Body, const Transaction&> result{};
    read([&](const Transaction& transaction) { result = body(transaction); });
    return result;
  }
};

[[nodiscard]] KeyRange only(std::string_view key);
[[nodiscard]] KeyRange under(const std::string& prefix);

// The keys under `prefix` that come after `prefix + last`.
[[nodiscard]] KeyRange following(const std::string& prefix, std::string_view last);

// The keys under `prefix` that go on with one of these numbers.
[[nodiscard]] KeyRange numbered(const std::string& prefix, Span numbers);

// The key of one of a session's own records.
[[nodiscard]] std::string key_of(const std::string& session, std::string_view rest);
[[nodiscard]] std::uint64_t number_after(std::string_view prefix, std::string_view key);

[[nodiscard]] bool any_in(const Transaction& transaction, const KeyRange& range);

// What follows `prefix` in each key under it. These are copies, so the caller may go on to write.
[[nodiscard]] std::vector<std::string> names_under(const Transaction& transaction,
                                                   const std::string& prefix);

// A record's checksum is seeded with its key.
void put_checked(Transaction& transaction, const std::string& key, std::string_view bytes);
[[nodiscard]] bool is_sound(Row row);

// These give a record without its checksum, and throw a `damaged` Error if it fails that.
[[nodiscard]] std::string_view checked(Row row);
[[nodiscard]] std::optional<std::string_view> get_checked(const Transaction& transaction,
                                                          std::string_view key);

// For work that has to get past damage, such as a deletion: a damaged record counts as absent.
[[nodiscard]] std::optional<std::string_view> get_if_sound(const Transaction& transaction,
                                                           std::string_view key);

// The number at the start of a record, or 0 if that is absent or damaged.
[[nodiscard]] std::uint64_t number_at(const Transaction& transaction, std::string_view key);

}  // namespace perdure
