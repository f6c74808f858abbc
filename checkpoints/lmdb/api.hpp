#pragma once

// LMDB's public interface, with handles that close themselves and failures as exceptions. Nothing
// in this folder knows how LMDB lays out its pages.

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <lmdb.h>

#include "checkpoints/keys.hpp"

namespace perdure::lmdb {

// It stays inside this folder, whose code either retries or makes an Error of it.
struct Failure : std::exception {
  explicit Failure(int lmdb_code) : code(lmdb_code) {}
  int code;
};

void require(int code);
[[nodiscard]] Error explained(const Failure& failure, const std::string& directory);

// For damage to the store as a whole.
[[nodiscard]] Error damage(const std::string& directory, std::string_view finding);

[[nodiscard]] std::string data_file_in(const std::string& directory);

// Throws a `damaged` Error if the file is gone or empty, of which LMDB would make a new store.
void require_data_file(const std::string& directory);

using Environment = std::unique_ptr<MDB_env, void (*)(MDB_env*)>;
using TransactionHandle = std::unique_ptr<MDB_txn, void (*)(MDB_txn*)>;  // It aborts.
using Cursor = std::unique_ptr<MDB_cursor, void (*)(MDB_cursor*)>;

// An open data file, and its one table.
struct File {
  Environment environment{nullptr, mdb_env_close};
  MDB_dbi table = 0;
};

[[nodiscard]] File open_file(const std::string& path, unsigned flags);
[[nodiscard]] TransactionHandle begin(const File& file, unsigned flags);
[[nodiscard]] Cursor open_cursor(MDB_txn* transaction, MDB_dbi table);
[[nodiscard]] MDB_stat statistics(MDB_txn* transaction, MDB_dbi table);
[[nodiscard]] MDB_envinfo information(const File& file);
[[nodiscard]] MDB_val value_of(std::string_view bytes);

// The row at which the cursor arrives, with its key's checksum still before its value.
[[nodiscard]] std::optional<Row> step(const Cursor& cursor, MDB_cursor_op how,
                                      std::string_view key = {});

// Every value follows a checksum of its key, by which a damaged key is told from an absent one.
inline constexpr std::size_t key_checksum_size = 4;
[[nodiscard]] std::string key_checksum(std::string_view key);

}  // namespace perdure::lmdb
