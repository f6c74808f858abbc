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

// Removes its subagents and the stored copies of its scripts too. It works on a damaged session.
Deletion delete_session(const Requester& who, const DeleteRequest& request);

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

// Also removes what killed imports and deletions left. The store's file keeps its size.
GcResult collect_garbage(const Requester& who, const GcRequest& request);

// Makes the file smaller if no other process has it open, and notes that in `result`. It replaces
// the file, so it takes the store away from this process too, which a server cannot allow.
void shrink_store(OpenStore storage, GcResult& result);

// `directory` becomes a store, and must not be one already. For a local user only.
void back_up_store(const Requester& who, const std::string& directory);

}  // namespace perdure
