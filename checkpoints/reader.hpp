#pragma once

// Reads stored sessions. Nothing here writes or needs ownership, so any thread of any process may
// read a session while its owner appends.

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/codec.hpp"
#include "checkpoints/store.hpp"
#include "state/session.hpp"

namespace perdure {

// A session's log as it stood when it was opened. Its owner may append meanwhile. Damage is thrown
// as an Error that names the session and its last good point.
struct Log {
  Store* store = nullptr;
  std::string id;
  Head head;
  Summary summary;
};

// Nothing if the store has no such session.
[[nodiscard]] std::optional<Log> open_log(Store& store, const std::string& id);

// For a session whose head is lost. The log ends at the first event that cannot be read, so that
// whoever reads to its end meets damage. Its summary is as of the event before.
[[nodiscard]] Log open_remains(Store& store, const std::string& id);

// Whether the session has no owner, and has had none that committed since the log was opened.
[[nodiscard]] bool is_abandoned(const Log& log);

// Takes an entry and its size before compression, and returns whether to go on.
using EntryVisitor = std::function<bool(const Entry&, std::size_t)>;

// Given `types`, decodes and visits only events of those.
void scan(const Log& log, Span span, const EntryVisitor& visit,
          const std::vector<std::string_view>& types = {});

// `seq` is from 1 to the head's.
[[nodiscard]] Entry entry_at(const Log& log, Seq seq);

// Nothing if that turn has none, a damaged one or one of another version: the log can always stand
// in for it.
[[nodiscard]] std::optional<Session> read_snapshot(const Log& log, int turn);

// The session after event `last`, which is in turn `turn` or follows it, without its messages.
// Starts from the newest sound snapshot.
[[nodiscard]] Session load_state(const Log& log, Seq last, int turn);
[[nodiscard]] Session load_state(const Log& log);  // After its last event.

// Takes a message, and returns whether to go on.
using MessageVisitor = std::function<bool(Message)>;
void scan_messages(const Log& log, const Window& window, const std::vector<Span>& spans,
                   const MessageVisitor& visit);

// Adds the texts that the prompt shows to a session from load_state.
void load_messages(const Log& log, Session& session);

// The whole session as of the log's last event.
[[nodiscard]] Session load(const Log& log);

// The last event of `type` in `turn`.
[[nodiscard]] std::optional<Entry> find_in_turn(const Log& log, int turn, std::string_view type);

// The decisions that no owner has recorded yet.
[[nodiscard]] std::vector<Event> inbox_events(const Log& log);

// The session as its next owner will find it: without its messages, but with the decisions in its
// inbox, and as `interrupted` if its owner died.
[[nodiscard]] Session current_state(const Log& log);

}  // namespace perdure
