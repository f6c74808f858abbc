#pragma once

// State as JSON. A struct is an object without the members that have their default, an enum is its
// name, an event has a "type", and a string that is not UTF-8 is {"hex": ...}. No key is ever
// chosen by a user or a model. Decoding what does not fit throws a `damaged` Error.

#include <vector>

#include "state/session.hpp"
#include "support/json.hpp"

namespace perdure {

// What `list` shows of a session, kept beside its log so that listing loads none.
struct Summary {
  std::string agent;
  std::string task;
  Status status = Status::running;
  int turn = 0;
  Milliseconds updated = 0;
  Milliseconds wake_at = 0;
  std::vector<std::string> awaits;
  std::string needs;                         // What it waits for from a person, in one word.
  StopCause interruption = StopCause::none;  // Why it is interrupted, or would be without an owner.
  bool operator==(const Summary&) const = default;
};

[[nodiscard]] Summary summary_of(const Session& session);

[[nodiscard]] Json encode(const Event& event);
[[nodiscard]] Json encode(const Entry& entry);
[[nodiscard]] Json encode(const Session& session);  // As a snapshot, with its version.
[[nodiscard]] Json encode_without_agent(const Session& session);
[[nodiscard]] Json encode(const Agent& agent);
[[nodiscard]] Json encode(const Summary& summary);
[[nodiscard]] Json encode(const FileEntry& entry);
[[nodiscard]] Json encode(const DailyUsage& daily);

// A snapshot is only a cache of the log. One that a release with another Session or another apply()
// wrote is never read or compared.
[[nodiscard]] bool is_current_snapshot(std::string_view text);

[[nodiscard]] Event decode_event(const Json& json);
[[nodiscard]] Entry decode_entry(const Json& json);
[[nodiscard]] Session decode_session(const Json& json);
[[nodiscard]] Summary decode_summary(const Json& json);
[[nodiscard]] DailyUsage decode_daily_usage(const Json& json);

[[nodiscard]] std::vector<Status> every_status();

[[nodiscard]] std::string name_of(Status status);
[[nodiscard]] std::string name_of(Outcome outcome);
[[nodiscard]] std::string name_of(CallState stage);
[[nodiscard]] std::string name_of(Effect effect);
[[nodiscard]] std::string name_of(Break where);

}  // namespace perdure
