#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "state/seq.hpp"
#include "support/time.hpp"

namespace perdure {

class NoteStore;
class SideThread;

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
  std::uint64_t posted = 0;  // The number of the last letter ever posted.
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

struct Commit {
  Seq expected = 0;  // The session's last seq; 0 creates the session.
  std::string summary;
  std::vector<Batch> batches;  // In order. They replace all that is stored from their start on.
  std::vector<Snapshot> snapshots;
  std::vector<Blob> blobs;
  std::uint64_t drained = 0;              // The letters up to this number leave the inbox.
  std::optional<Ancestry> ancestry;       // For the commit that creates a fork.
  std::optional<Milliseconds> listed_at;  // Moves the session to this place in recent().
  std::string agent;       // The name under which workers may take the session; empty if none may.
  bool runnable = false;   // It has work to do whenever it has no owner.
  bool has_notes = false;  // Puts the session in the NoteStore's backlog.
  std::vector<IndexChange> index;  // Applied in order, in the commit's transaction.
};

// The right to append to one session. It ends with the object, or with its process.
struct Ownership {
  std::string session;
  std::uint64_t epoch = 0;
  std::shared_ptr<void> lock;
  std::uint64_t wake_count = 0;  // See post().
  // If the session was ever taken from an owner that may still be alive: when that one last
  // committed, by this machine's clock. And how often that has happened.
  Milliseconds contested_at = 0;
  std::uint64_t takeovers = 0;
};

struct Write {
  const Ownership* owner;
  const Commit* commit;
};

// A place in the list of sessions, which has the latest first, and then goes by id.
struct Listed {
  Milliseconds time = INT64_MAX;
  std::string session;
};

// Keeps sessions as opaque bytes. Every write is atomic and is durable when it returns; no read
// waits for another process. A record that fails its checksum throws a `damaged` Error. Many
// processes may use one store, each from one thread, besides the writer().
class Store {
 public:
  virtual ~Store() = default;

  // Throws an `owned` Error if someone has it. The session need not exist.
  [[nodiscard]] virtual Ownership own(const std::string& session) = 0;
  [[nodiscard]] virtual bool is_owned(const std::string& session) = 0;

  // Sessions of these agents that have no owner, and are runnable or poked.
  [[nodiscard]] virtual std::vector<Ownership> claim(const std::vector<std::string>& agents,
                                                     const std::set<std::string>& except,
                                                     std::size_t count) = 0;

  // Whether other machines use it too. Ownership is then a lease, which can run out.
  [[nodiscard]] virtual bool is_shared() const = 0;

  // Throws an `unavailable` Error unless the ownership surely still holds. It does no I/O.
  virtual void confirm(const Ownership& owner) = 0;

  // The same, and the session's letters. It is asked often, and is cheap while there are none.
  [[nodiscard]] virtual std::vector<InboxEntry> inbox(const Ownership& owner) = 0;

  // An eventfd that is readable when there may be something to claim, for the caller to read; or
  // -1.
  [[nodiscard]] virtual int work_ready_fd() = 0;

  // All in one transaction. Throws an `owned` Error, and changes nothing, if a later owner of any
  // has committed. One without a summary stores only its blobs, ahead of their events, and does not
  // create the session.
  virtual void commit_all(const std::vector<Write>& writes) = 0;
  void commit(const Ownership& owner, const Commit& commit) { commit_all({{&owner, &commit}}); }

  // A thread whose jobs may call commit_all() while the store's own thread reads, if there is one.
  // That thread's writes wait for all of the jobs, so writes keep their order.
  [[nodiscard]] virtual SideThread* writer() { return nullptr; }

  // Forks keep what they share with it.
  virtual void remove(const Ownership& owner) = 0;

  // False, and no change, unless this is the next letter of a session that exists. It also pokes
  // the session's root, which stays poked until an owner commits that took it after this.
  [[nodiscard]] virtual bool post(const std::string& session, const InboxEntry& letter) = 0;

  // In the order of their bytes.
  [[nodiscard]] virtual std::vector<std::string> sessions(const std::string& prefix) = 0;
  [[nodiscard]] virtual std::vector<Listed> recent(const Listed& after, std::size_t count) = 0;
  // The ids that have records and no session: those of an import that was killed, or is under way.
  [[nodiscard]] virtual std::vector<std::string> leftovers() = 0;
  [[nodiscard]] virtual std::optional<Head> head(const std::string& session) = 0;

  // A batch or blob that is missing is damage.
  [[nodiscard]] virtual Batch batch_holding(const std::string& session, Seq seq) = 0;
  [[nodiscard]] virtual std::string blob(const std::string& hash) = 0;
  [[nodiscard]] virtual std::optional<Snapshot> snapshot(const std::string& session, int turn) = 0;

  // The rows of each range in turn, all at one instant. Damage that could hide a row throws.
  [[nodiscard]] virtual std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) = 0;

  // One transaction, which needs no ownership. False, and no change, if the key `unless_present`
  // exists.
  virtual bool write_index(const std::vector<IndexChange>& changes,
                           const std::string& unless_present = {}) = 0;

  [[nodiscard]] virtual NoteStore& notes() = 0;
};

}  // namespace perdure
