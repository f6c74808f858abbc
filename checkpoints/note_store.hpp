#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/seq.hpp"
#include "support/time.hpp"

namespace perdure {

// A note's place in its scope, from 1. Later notes have higher ones. Notes that follow each other
// in one thread have consecutive numbers, and all others are at least `unrelated_distance` apart.
using NoteNumber = std::uint64_t;
inline constexpr NoteNumber unrelated_distance = 3;

inline constexpr std::size_t max_term_bytes = 128;

struct Note {
  std::string id;  // Unique in its scope.
  std::string text;
  std::string source;  // For people and models to read.
  std::vector<std::string> tags;
  Milliseconds time = 0;
  std::string origin;     // The file or session with which it goes; or empty.
  NoteNumber number = 0;  // Given by the store.
};

// What a text is found by.
struct Terms {
  std::map<std::string, std::uint32_t> counts;
  std::uint32_t length = 0;
};

struct NewNote {
  Note note;
  Terms terms;
  std::string thread;  // Empty for a note that stands alone.
};

// Its parts are carried out in this order.
struct NoteChange {
  std::string scope;
  std::string origin;
  bool clears = false;  // The notes of `origin` go.
  // By id. This drops the stamp of their origin, which no longer tells what the scope holds.
  std::vector<std::string> removed;
  // Each replaces the note with its id, unless they differ in nothing but their time.
  std::vector<NewNote> added;
  std::string stamp;  // Which version of `origin` the scope now holds; empty for no change.
  // By id. Those that are a session's become notes of `origin`, and keep their place and vectors.
  std::vector<std::string> adopted;
};

struct NoteCounts {
  std::size_t added = 0;
  std::size_t removed = 0;  // Without those that a note with the same id replaced.

  void operator+=(const NoteCounts& more) {
    added += more.added;
    removed += more.removed;
  }
};

// Counts and lengths stop at what these can hold.
struct Posting {
  std::uint64_t number = 0;  // A note's, or an event's seq.
  std::uint16_t length = 0;
  std::uint8_t count = 0;
};

struct Postings {
  std::uint64_t texts = 0;  // These two are of all texts, with any terms.
  std::uint64_t length = 0;
  std::vector<std::vector<Posting>> lists;  // One for each term that was asked for, by number.
};

struct Scope {
  std::string name;
  std::uint64_t notes = 0;
};

struct Embedded {
  Note note;
  std::string vector;  // All of one model's have the same size.
};

// A session whose log may hold notes that are in no scope yet.
struct Backlog {
  std::string session;
  Seq indexed = 0;  // Its notes up to here are.
  Seq due = 0;      // As of the commit that last queued it.
};

// How far a session's own history has been indexed.
struct HistoryMark {
  Seq indexed = 0;
  Seq reply = 0;  // The last reply up to there.
};

struct EventTerms {
  Seq seq = 0;
  Terms terms;
};

// The origin of the notes that a session writes.
[[nodiscard]] inline std::string session_origin(const std::string& id) { return "session:" + id; }

// The origin of what was remembered on purpose in that user's sessions, once those have expired.
[[nodiscard]] inline std::string kept_origin(const std::string& user) { return "kept:" + user; }

// Keeps notes and what finds them, and ranks nothing. As with Store, every write is atomic and
// durable, and damage throws. A scope exists while it has a note or a stamp. Removing a session
// from the Store removes its notes, its backlog and the index of its history.
class NoteStore {
 public:
  virtual ~NoteStore() = default;

  // Makes changes to one scope in order, in one transaction. The index of words is rewritten once
  // for all of them.
  virtual NoteCounts change_all(std::span<const NoteChange> changes) = 0;
  NoteCounts change(const NoteChange& change) { return change_all({&change, 1}); }

  // Works on a damaged one too. Returns how many notes it had.
  virtual std::size_t remove_scope(const std::string& scope) = 0;

  // From every scope, one transaction for each that has any. It looks at all scopes.
  virtual void remove_origin(const std::string& origin) = 0;

  // The templates by which agents have given each user a scope, such as "customer:{{user}}". They
  // tell whose a scope is when no session is left to say so.
  virtual void add_user_templates(const std::vector<std::string>& templates) = 0;
  [[nodiscard]] virtual std::vector<std::string> user_templates() = 0;

  // In the order of their bytes.
  [[nodiscard]] virtual std::vector<Scope> scopes(const std::string& after, std::size_t count) = 0;
  [[nodiscard]] virtual std::optional<Note> note(const std::string& scope, NoteNumber number) = 0;
  [[nodiscard]] virtual std::vector<Note> notes(const std::string& scope, NoteNumber after,
                                                std::size_t count) = 0;
  // By origin. It is empty for an origin that has notes and no stamp.
  [[nodiscard]] virtual std::map<std::string, std::string> stamps(const std::string& scope) = 0;
  [[nodiscard]] virtual Postings postings(const std::string& scope,
                                          const std::vector<std::string>& terms) = 0;

  // Every note up to this number has a vector of `model`, and none after it has.
  [[nodiscard]] virtual NoteNumber embedded(const std::string& scope, const std::string& model) = 0;

  // For the notes that follow `after`. One that has gone meanwhile is passed over. Nothing changes
  // if embedded() is no longer `after`. Throws bad input if the model's vectors had another size.
  virtual void add_vectors(const std::string& scope, const std::string& model, NoteNumber after,
                           const std::vector<Embedded>& vectors) = 0;
  virtual void remove_vectors(const std::string& scope) = 0;

  // By number. `visit` must not use the store.
  using VectorVisitor = std::function<void(NoteNumber, std::string_view)>;
  virtual void scan_vectors(const std::string& scope, const std::string& model,
                            const VectorVisitor& visit) = 0;

  // The first after a session's id, if there is one. A Commit with `has_notes` adds to this queue.
  [[nodiscard]] virtual std::optional<Backlog> backlog(const std::string& after) = 0;

  // Makes the changes and moves the session on to `indexed`. If `finished`, it leaves the queue,
  // unless it was queued again. Nothing changes if it has gone, or another has moved it on.
  virtual void work_off(const Backlog& seen, const std::vector<NoteChange>& changes, Seq indexed,
                        bool finished) = 0;

  // Only the session's owner adds to its history, and only after the mark.
  [[nodiscard]] virtual HistoryMark history_mark(const std::string& session) = 0;
  virtual void add_history(const std::string& session, const std::vector<EventTerms>& texts,
                           HistoryMark mark) = 0;
  [[nodiscard]] virtual Postings history_postings(const std::string& session,
                                                  const std::vector<std::string>& terms) = 0;
  virtual void remove_history(const std::string& session) = 0;

  // These read every record, and say what is wrong.
  [[nodiscard]] virtual std::vector<std::string> scope_damage(const std::string& scope) = 0;
  [[nodiscard]] virtual std::vector<std::string> session_damage(const std::string& session) = 0;
};

}  // namespace perdure
