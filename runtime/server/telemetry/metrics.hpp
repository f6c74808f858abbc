#pragma once

#include <array>
#include <map>
#include <string>

#include "state/session.hpp"

namespace perdure {

// Counts since the server began, in Prometheus's text format. No label holds a client's or a
// model's text.
class Metrics {
 public:
  void note_response(int status);
  void note_entry(const std::string& id, const Session& session, const Entry& entry);

  [[nodiscard]] std::string text(std::size_t running) const;

 private:
  std::map<std::string, std::map<std::string, double>> counters_;  // By name, then by labels.
  std::map<std::string, Milliseconds> asked_at_;                   // By session.
  std::map<Milliseconds, std::size_t> waits_;  // By the upper bound of a bucket.
  Milliseconds waited_ = 0;
};

}  // namespace perdure
