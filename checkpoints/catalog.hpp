#pragma once

// Finds sessions, and what they have spent, by the catalog. Any thread may call these, and they
// block. Where the store lacks the catalog or it is damaged, they read the logs instead.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/catalog_rows.hpp"

namespace perdure {

// Writes the rows of all logs, unless the store has them. A store of format 1 and a rescued one
// lack them. Any number of processes may call this at once, and each must before it commits.
void ensure_catalog(Store& store);

// Whatever is empty matches every session.
struct SessionFilter {
  std::optional<Status> status;  // As current_state() gives it.
  std::string agent;
  std::string user;
  Milliseconds since = 0;          // The earliest time for its last event.
  std::vector<std::string> words;  // From search_words(). The task has all of them.
  bool needs_person = false;       // By its stored summary. It goes with no status and no words.
};

// Visits the root sessions that may match, in the order of the list and from the one after `after`,
// for as long as `visit` returns true. The caller checks the status and the time, which only a
// session's head and its owner can tell for sure.
void find_sessions(Store& store, const SessionFilter& filter, const Listed& after,
                   const std::function<bool(const Listed&)>& visit);

// The root sessions whose user this is now.
[[nodiscard]] std::vector<std::string> sessions_of_user(Store& store, const std::string& user);

// Up to `limit` sessions whose latest Exchanged event with marks has this one. Without a sound
// catalog there are none, as the caller can do without them.
[[nodiscard]] std::vector<std::string> sessions_marked(Store& store, const std::string& mark,
                                                       std::size_t limit);

// False only if no message that the session has logged itself has this id from a client. What a
// fork shares does not count.
[[nodiscard]] bool may_have_message(Store& store, const std::string& session,
                                    const std::string& id);

// What the session and its subagents have spent themselves. It works on a damaged session.
[[nodiscard]] std::vector<DailyUsage> daily_usage_of(Store& store, const std::string& id);

// What has been spent from `since` on, for `user` unless that is empty, with the kept usage.
// Nothing is in it twice: not what a fork shares, nor what a subagent spent, nor what a copy
// repeats.
[[nodiscard]] std::vector<DailyUsage> find_daily_usage(Store& store, const std::string& user,
                                                       Milliseconds since);

}  // namespace perdure
