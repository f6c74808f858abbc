#pragma once

// Where a session comes from, which calls are its own past, and how far it is trusted.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/seq.hpp"

namespace perdure {

struct Began {
  static constexpr std::string_view type = "began";
  std::string nonce;      // Starts each call id, which makes those unique across sessions.
  std::string task_hash;  // Lets `run` tell whether it is being repeated.
  std::string key;        // As for Queued.
  std::string family;     // If set, the session is another branch of that family.
  bool operator==(const Began&) const = default;
};

struct Imported {
  static constexpr std::string_view type = "imported";
  std::string nonce;     // For its later calls, which must not share ids with the source's.
  bool copy = false;     // The source can still run.
  bool vouched = false;  // See Trust.
  bool operator==(const Imported&) const = default;
};

// A person says that the bundle was lost.
struct Reclaimed {
  static constexpr std::string_view type = "reclaimed";
  std::string nonce;
  bool operator==(const Reclaimed&) const = default;
};

// What comes before this is another session's history too.
struct Forked {
  static constexpr std::string_view type = "forked";
  std::string parent;
  std::string nonce;
  bool trusted = true;
  bool operator==(const Forked&) const = default;
};

// A message exactly as an imported transcript had it, where our own events would spell it
// otherwise.
struct Quoted {
  static constexpr std::string_view type = "quoted";
  std::string json;       // Empty for none.
  bool replaces = false;  // The message of the event before; otherwise it is one more.
  bool operator==(const Quoted&) const = default;
};

struct Trusted {
  static constexpr std::string_view type = "trusted";
  bool calls = true;  // If not, the open calls need fresh approval, unless they are vouched for.
  bool operator==(const Trusted&) const = default;
};

enum class Trust {
  full,         // It began here, or a person has accepted what its bundle defines.
  unreviewed,   // It came in a bundle, and may not run.
  local_agent,  // It came in a bundle and runs by a local agent file, as its subagents must.
  // It came in a move, whose operator answers for its approvals, answers and notes. That is no
  // trust in what the bundle defines, so it may not run until it has a local agent.
  vouched,
};

// The calls of a nonce that the session no longer uses, up to this number, are its own past.
struct Ancestor {
  std::string nonce;
  std::int64_t calls = 0;
  bool operator==(const Ancestor&) const = default;
};

struct Provenance {
  Began origin;        // With the nonce that is in use now.
  std::string family;  // Shared with its forks and copies. A subagent counts with its root's.
  std::vector<Ancestor> lineage;
  std::string parent;  // If it is a fork.
  Trust trust = Trust::full;
  Seq imported_at = 0;  // The events up to here came from elsewhere.
  bool operator==(const Provenance&) const = default;
};

// Whether the session made the call itself, or inherited it, as against another branch.
[[nodiscard]] bool is_own_call(const Provenance& provenance, std::string_view call);

}  // namespace perdure
