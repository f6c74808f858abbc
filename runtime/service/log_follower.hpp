#pragma once

// Follows a session's log, and the reply that is being written, whichever process runs the session.
// Its place is a seq in the store, so a follower that is late or slow misses nothing, and takes no
// more memory than any other.

#include <functional>
#include <optional>
#include <string>

#include "runtime/host/fleet.hpp"
#include "runtime/service/views/session_view.hpp"

namespace perdure {

// All but `render` are called on the loop, and may drop the follower's handle.
struct LogListener {
  // Once, with the session that the entries follow.
  std::function<void(const Session&)> on_start = [](const Session&) {};
  // Each entry once and in order, with the session as that left it.
  std::function<void(const Session&, const Entry&, const std::string& rendered)> on_entry;
  // If set, it is called on a pool for each entry, and on_entry is given the result.
  std::function<std::string(const Entry&)> render;
  // More of the reply to the request `asked`, once every entry so far has been told.
  std::function<void(Seq asked, std::string_view text)> on_text;
  // That text is void, as its attempt has failed.
  std::function<void()> on_retry;
  // Only for a session that runs here. The text is without secrets.
  std::function<void(const std::string& call, const std::string& text)> on_progress =
      [](const std::string&, const std::string&) {};
  // Nothing is told while this is false. If it throws, that ends the following as a failure.
  std::function<bool()> has_room = [] { return true; };
  // If set, the following ends once the session is at rest and all has been told.
  std::function<void(SessionView)> on_rest;
  std::function<void(const std::exception_ptr&)> on_failure;
};

// Tells of what comes after the event `after`, or without one, after the latest. A session that is
// absent, or is not the requester's, is a failure.
[[nodiscard]] Handle follow_log(Fleet& fleet, const Requester& who, const std::string& id,
                                std::optional<Seq> after, LogListener listener);

// Where to follow from, for one who is about to change the session. 0 if it does not exist.
[[nodiscard]] Seq last_seq(const Requester& who, const std::string& id);

}  // namespace perdure
