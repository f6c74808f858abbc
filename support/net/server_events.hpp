#pragma once

// Server-sent events as bytes. Nothing here does I/O, and no input makes it fail.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/time.hpp"

namespace perdure {

inline constexpr std::size_t max_event_bytes = std::size_t{32} << 20U;

// Splits a text/event-stream into the data of its events, however the bytes are cut.
class EventStream {
 public:
  EventStream() = default;
  explicit EventStream(std::size_t limit) : limit_(limit) {}

  // Leaves out events without data, and those of more than the limit.
  [[nodiscard]] std::vector<std::string> feed(std::string_view bytes);

  // Forgets an unfinished event, for the next connection of the same stream.
  void reconnect();

  // What a client resumes with: the id of the last whole event, and the wait that the server asks.
  [[nodiscard]] const std::string& last_id() const { return last_id_; }
  [[nodiscard]] std::optional<Milliseconds> retry() const { return retry_; }

 private:
  void take_field(std::string_view line);
  void end_line(std::vector<std::string>& events);

  std::size_t limit_ = max_event_bytes;
  std::string line_;
  std::string data_;
  std::string id_;
  std::string last_id_;
  std::optional<Milliseconds> retry_;
  bool at_start_ = true;
  bool after_carriage_return_ = false;
  bool too_large_ = false;
};

}  // namespace perdure
