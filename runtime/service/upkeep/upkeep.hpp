#pragma once

// The operations that look after a store as a whole. Other processes may use it meanwhile.

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "runtime/service/types/requester.hpp"

namespace perdure {

struct DeleteRequest {
  std::string session;
};
BOOST_DESCRIBE_STRUCT(DeleteRequest, (), (session))

struct Deletion {
  std::string id;
  bool deleted = true;
};
BOOST_DESCRIBE_STRUCT(Deletion, (), (id, deleted))

// Its subagents, its notes and Perdure's copies of its files go too, and so do the branches of a
// chat. It works on a damaged session. The bytes stay in the store until collect_garbage().
Deletion delete_session(const Requester& who, const DeleteRequest& request);

struct EraseRequest {
  std::string user;
};
BOOST_DESCRIBE_STRUCT(EraseRequest, (), (user))

struct Erasure {
  std::string user;
  std::vector<std::string> sessions;
  std::vector<std::string> scopes;
  std::vector<std::string> kept_folders;  // The user's workspaces that Perdure did not make.
  std::string notice;                     // What a database server still keeps.
};
BOOST_DESCRIBE_STRUCT(Erasure, (), (user, sessions, scopes, kept_folders, notice))

// Removes all that the store has of the user, after cancelling what runs. On LMDB, none of those
// bytes is then in the store's folder, or else this throws a `store_in_use` Error. After any
// failure or a kill, doing it again does the rest.
Erasure erase_user(const Requester& who, const EraseRequest& request);

struct VerifyRequest {
  std::string session;  // Only this one and its subagents, if it is given.
};
BOOST_DESCRIBE_STRUCT(VerifyRequest, (), ())

struct SessionHealth {
  std::string id;
  bool sound = true;
  Seq events = 0;
  int last_good_turn = 0;
  std::vector<std::string> damage;
};
BOOST_DESCRIBE_STRUCT(SessionHealth, (), (id, sound, events, last_good_turn, damage))

struct ScopeHealth {
  std::string scope;
  bool sound = true;
  std::size_t notes = 0;
  std::vector<std::string> damage;
};
BOOST_DESCRIBE_STRUCT(ScopeHealth, (), (scope, sound, notes, damage))

using Health = std::variant<SessionHealth, ScopeHealth>;

// Checks every record. The sessions come first, and then the scopes of notes.
[[nodiscard]] std::vector<Health> verify_store(const Requester& who, const VerifyRequest& request);

struct GcRequest {
  // Such as "30d". Sessions that are done, cancelled or moved go if they are unchanged this long.
  std::string older_than;
  bool dry_run = false;
};
BOOST_DESCRIBE_STRUCT(GcRequest, (), (older_than, dry_run))

struct GcResult {
  std::vector<std::string> expired;
  std::uint64_t bytes_before = 0;
  std::uint64_t bytes_after = 0;
  bool shrunk = false;
};
BOOST_DESCRIBE_STRUCT(GcResult, (), (expired, bytes_before, bytes_after, shrunk))

// Also removes what killed imports and deletions left, and writes an LMDB store's file anew, while
// writes wait. If another process has the store open, the file stays as it is, and this throws a
// `store_in_use` Error if that leaves deleted bytes in it.
GcResult collect_garbage(const Requester& who, const GcRequest& request);

// `directory` becomes a store, and must not be one already. For a local user only.
void back_up_store(const Requester& who, const std::string& directory);

}  // namespace perdure
