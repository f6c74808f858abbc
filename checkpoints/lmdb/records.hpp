#pragma once

// One LMDB database, with numbers in keys as 8 big-endian bytes and hashes as their 32 bytes:
//
//   format                      the format version, in decimal
//   b/HASH                      a blob
//   h/ID                        seq, epoch, the last letter posted and the last drained, summary
//   r/HASH ID                   empty: this session holds the blob
//   s/ID/a                      a fork's shared seq, shared turn, and parent
//   s/ID/b/HASH                 the first seq that needs the blob
//   s/ID/e/LAST_SEQ             first seq, a batch of events
//   s/ID/f/FORK_ID              empty: this session is that one's parent
//   s/ID/i/NUMBER               a letter
//   s/ID/p/TURN                 a snapshot
//   s/ID/t                      its key under t/
//   s/ID/w                      how often it was poked, and the agent as which workers may take it
//   t/COUNTDOWN ID              empty: by 2^63 - 1 less the time of its last start or stop
//   w/ID                        empty: it is runnable or poked
//
// lmdb_scope.hpp has the keys of notes, and lmdb_notes.hpp those that tie them to sessions.
//
// Each value that is not empty has a checksum, with its key for its place.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "checkpoints/lmdb/database.hpp"
#include "checkpoints/records.hpp"
#include "state/seq.hpp"

namespace perdure {

inline constexpr std::string_view format_key = "format";
inline constexpr std::string_view format_version = "2";

// It only lacks the ledger, so it is read as it is, and the first write makes it format 2.
inline constexpr std::string_view previous_format = "1";

// Every write starts with this.
void mark_format(Transaction& transaction);

[[nodiscard]] std::uint64_t number_after(std::string_view prefix, std::string_view key);

[[nodiscard]] std::string head_key(const std::string& session);
[[nodiscard]] std::string key_of(const std::string& session, std::string_view rest);

void put_checked(Transaction& transaction, const std::string& key, std::string_view bytes);
[[nodiscard]] bool is_sound(Transaction::Row row);

// Without the checksum. Throws a `damaged` Error unless the row is sound.
[[nodiscard]] std::string_view checked(Transaction::Row row);
[[nodiscard]] std::optional<std::string_view> get_checked(const Transaction& transaction,
                                                          std::string_view key);

// Visits a copy of each key that starts with `prefix`, so `visit` may write.
void for_each_key(const Transaction& transaction, const std::string& prefix,
                  const std::function<void(const std::string&)>& visit);

void erase_all(Transaction& transaction, const std::string& prefix);

// Those whose number, which follows `prefix`, is among `numbers`.
void erase_numbered(Transaction& transaction, const std::string& prefix, Span numbers);

}  // namespace perdure
