#pragma once

// The store, as six small interfaces. It keeps sessions as opaque bytes.
//
// Many processes may use one store, each from any number of threads at once. Every write is atomic,
// and durable when it returns. A call may wait for the disk or the network unless it says
// otherwise, but a read does not wait for a write. A record that fails its checksum throws a
// `damaged` Error, and a database that is out of reach an `unavailable` one.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/seq.hpp"
#include "support/time.hpp"

namespace perdure {

class NoteStore;
struct HeldPlace;

// A message to a session's owner, from a process that may not append.
struct InboxEntry {
  std::uint64_t number = 0;  // From 1, in the order posted.
  std::string bytes;
};

// Where a session stands, read at one instant.
struct Head {
  Seq seq = 0;
  std::uint64_t epoch = 0;
  std::string summary;
  std::uint64_t posted = 0;  // The number of the last entry ever posted.
  std::vector<InboxEntry> inbox;
};

// Consecutive events.
struct Batch {
  Span span;
  std::string bytes;
};

struct Snapshot {
  int turn = 0;
  std::string bytes;
};

// Stored once, however many sessions hold it, and until none does.
struct Blob {
  std::string hash;
  std::string bytes;
  Seq seq = 0;  // The event that needs it.
};

// A fork reads its parent's batches and snapshots up to a snapshot, as those never change.
struct Ancestry {
  std::string parent;
  Seq shared = 0;
  int shared_turn = 0;
  Seq forked_at = 0;  // It has its own copy of the events up to here, and holds their blobs too.
};

// The ordered keys hold indexes. A key is 1 to 500 bytes, and keys sort by their bytes.
struct IndexRow {
  std::string key;
  std::string value;
};

struct IndexChange {
  std::string key;
  std::optional<std::string> value;  // Nothing erases the key.
};

struct KeyRange {
  std::string first;
  std::string end;  // Outside the range.
};

// Rows by which a session is found. They replace those that it has under this name, and go when it
// is removed. No two sessions may have a key in common.
struct SessionListing {
  std::string session;
  std::string name;
  std::vector<IndexRow> rows;
};

struct Commit {
  Seq expected = 0;  // The session's last seq; 0 creates the session.
  std::string summary;
  std::vector<Batch> batches;  // In order. They replace all that is stored from their start on.
  std::vector<Snapshot> snapshots;
  std::vector<Blob> blobs;
  std::uint64_t drained = 0;             // The entries up to this number leave the inbox.
  std::optional<Ancestry> ancestry;      // For the commit that creates a fork.
  std::vector<SessionListing> listings;  // No name twice.
  std::string agent;      // The name under which workers may take the session; empty if none may.
  std::string user;       // Workers take an agent's sessions from each of its users in turn.
  bool runnable = false;  // It has work to do whenever it has no owner.
  std::optional<Milliseconds> wake_at;  // It is runnable from then on.
  bool has_notes = false;               // Puts the session in the NoteStore's backlog.
  std::vector<IndexChange> index;       // Applied in order, in the commit's transaction.
  bool precedes_effect = false;  // Something irreversible may follow as soon as it is durable.
};

// The right to append to one session. It ends with its last copy, or with its process. Dropping
// that copy may wait for the network.
struct Ownership {
  std::string session;
  std::uint64_t epoch = 0;
  std::shared_ptr<void> lock;
  std::uint64_t wake_count = 0;  // See post().
  // If the session was ever taken from an owner that may still be alive: when that one last
  // committed, by this machine's clock. And how often that has happened.
  Milliseconds contested_at = 0;
  std::uint64_t takeovers = 0;
  std::shared_ptr<HeldPlace> place;  // For a store whose places are locks; see take_place().
};

// How many of an agent's sessions may have a place at once, in all and for one user. 0 is any
// number, and sessions without a user count only in all.
struct Quota {
  std::string agent;
  std::size_t sessions = 0;
  std::size_t sessions_per_user = 0;
};

// By the name under which sessions are claimed. An agent can have more than one.
using Quotas = std::map<std::string, Quota>;

struct Write {
  const Ownership* owner;
  const Commit* commit;
};

// Who may append to which session.
class Leases {
 public:
  virtual ~Leases() = default;

  // Throws an `owned` Error if someone has it. The session need not exist.
  [[nodiscard]] virtual Ownership own(const std::string& session) = 0;
  [[nodiscard]] virtual bool is_owned(const std::string& session) = 0;

  // Whether other machines use the store too. An ownership can then run out.
  [[nodiscard]] virtual bool is_shared() const = 0;

  // Throws an `unavailable` Error unless the ownership surely still holds. It never waits.
  virtual void confirm(const Ownership& owner) = 0;
};

// The sessions that want a worker, and the inbox of each.
class WorkQueue {
 public:
  virtual ~WorkQueue() = default;

  // Takes sessions of these agents that have no owner, and are runnable or were woken by post().
  // This machine's clock says whose `wake_at` has come, and the others add nothing to the work.
  // An agent's users take turns, each with the session that has waited longest. One of an agent
  // with a quota is taken only together with a place, and a backlog adds nothing to the work
  // either.
  [[nodiscard]] virtual std::vector<Ownership> claim(const std::vector<std::string>& agents,
                                                     const std::set<std::string>& except,
                                                     std::size_t count,
                                                     const Quotas& quotas = {}) = 0;

  // Whether the session has a place under the quota, from before or from now on. It keeps that
  // until its ownership ends or it leaves the place. For one thread at a time for each ownership.
  [[nodiscard]] virtual bool take_place(const Ownership& owner, const Quota& quota,
                                        const std::string& user) = 0;
  virtual void leave_place(const Ownership& owner) = 0;

  // An eventfd that is readable when there may be something to claim, for the caller to read; or
  // -1. It never waits.
  [[nodiscard]] virtual int work_ready_fd() = 0;

  // False, and no change, unless this is the next entry of a session that exists. It also wakes
  // the session's root, which can be claimed until an owner commits that took it after this.
  [[nodiscard]] virtual bool post(const std::string& session, const InboxEntry& entry,
                                  const std::vector<SessionListing>& listings = {}) = 0;

  // False only if the inbox is empty, as far as this process has heard. It never waits for the
  // network, or for a thread that does.
  [[nodiscard]] virtual bool may_have_mail(const Ownership& owner) = 0;

  // Confirms the ownership too. It is cheap while the inbox is empty.
  [[nodiscard]] virtual std::vector<InboxEntry> inbox(const Ownership& owner) = 0;
};

// The events and snapshots of sessions.
class Logs {
 public:
  virtual ~Logs() = default;

  // All in one transaction. Throws an `owned` Error, and changes nothing, if a later owner of any
  // has committed. One without a summary stores only its blobs, ahead of their events, and does not
  // create the session.
  virtual void commit_all(const std::vector<Write>& writes) = 0;
  void commit(const Ownership& owner, const Commit& commit) { commit_all({{&owner, &commit}}); }

  // The session's notes and listings go with it, and its forks keep what they share with it.
  virtual void remove(const Ownership& owner) = 0;

  // In the order of their bytes.
  [[nodiscard]] virtual std::vector<std::string> sessions(const std::string& prefix) = 0;
  // The ids that have records and no session: those of an import that was killed, or is under way.
  [[nodiscard]] virtual std::vector<std::string> leftovers() = 0;
  [[nodiscard]] virtual std::optional<Head> head(const std::string& session) = 0;

  // A batch that is missing is damage.
  [[nodiscard]] virtual Batch batch_holding(const std::string& session, Seq seq) = 0;
  [[nodiscard]] virtual std::optional<Snapshot> snapshot(const std::string& session, int turn) = 0;
};

// Content by its hash, as commits have stored it.
class Blobs {
 public:
  virtual ~Blobs() = default;

  // A blob that is missing is damage.
  [[nodiscard]] virtual std::string blob(const std::string& hash) = 0;
};

// What is derived from the logs, on ordered keys. Removing a session leaves these rows as they are.
// docs/internals/storage-format.md lists the prefixes that the store itself uses.
class Indexes {
 public:
  virtual ~Indexes() = default;

  // The rows of each range in turn, all at one instant. Damage that could hide a row throws.
  [[nodiscard]] virtual std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) = 0;

  // One transaction, which needs no ownership. False, and no change, if the key `unless_present`
  // exists.
  virtual bool write_index(const std::vector<IndexChange>& changes,
                           const std::string& unless_present = {}) = 0;
};

// The rows that commits and posts have listed. Their keys start with this prefix, or are among a
// session's own. A store that cannot tell which rows are a session's drops all with the prefix.
inline constexpr std::string_view listings_prefix = "c/";

class Listings {
 public:
  virtual ~Listings() = default;

  // The first `limit` rows of each range in turn, all at one instant.
  [[nodiscard]] virtual std::vector<IndexRow> read_listings(const std::vector<KeyRange>& ranges,
                                                            std::size_t limit) = 0;

  // As write_index().
  virtual bool write_listings(const std::vector<SessionListing>& listings,
                              const std::string& unless_present) = 0;
};

class Store : public Leases,
              public WorkQueue,
              public Logs,
              public Blobs,
              public Indexes,
              public Listings {
 public:
  [[nodiscard]] virtual NoteStore& notes() = 0;
};

}  // namespace perdure
