#include "support/net/server_events.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "support/text.hpp"

namespace perdure {

std::vector<std::string> EventStream::feed(std::string_view bytes) {
  std::vector<std::string> events;
  for (const char byte : bytes) {
    // A line ends in CR, LF or both.
    if (std::exchange(after_carriage_return_, byte == '\r') && byte == '\n') {
      continue;
    }
    if (byte == '\r' || byte == '\n') {
      end_line(events);
    } else if (line_.empty() || line_.size() + data_.size() < limit_) {
      line_ += byte;
    } else {
      too_large_ = true;
    }
  }
  return events;
}

void EventStream::reconnect() {
  EventStream next(limit_);
  next.id_ = next.last_id_ = last_id_;
  next.retry_ = retry_;
  *this = std::move(next);
}

void EventStream::end_line(std::vector<std::string>& events) {
  if (std::exchange(at_start_, false)) {
    line_ = std::string(without_byte_order_mark(line_));
  }
  if (line_.empty()) {
    last_id_ = id_;
    if (!std::exchange(too_large_, false) && data_.size() > 1) {
      data_.pop_back();
      events.push_back(data_);
    }
    data_.clear();
  } else if (!too_large_) {
    take_field(line_);
  }
  line_.clear();
}

void EventStream::take_field(std::string_view line) {
  const std::string_view name = line.substr(0, line.find(':'));
  std::string_view value = line.substr(std::min(name.size() + 1, line.size()));
  value.remove_prefix(value.starts_with(' ') ? 1 : 0);
  if (name == "data") {
    data_.append(value).push_back('\n');
  } else if (name == "id" && value.find('\0') == std::string_view::npos) {
    id_ = value;
  } else if (name == "retry") {
    std::uint32_t delay = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), delay);
    if (error == std::errc() && end == value.data() + value.size()) {
      retry_ = delay;
    }
  }
}

}  // namespace perdure
