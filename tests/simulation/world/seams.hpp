#pragma once

// A simulation runs the product's own libraries, unchanged. seams.cpp takes the place of the few
// functions through which they reach the clock, chance, timers, threads, the network and other
// programs.

#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/server/http/exchange.hpp"
#include "support/net/http.hpp"
#include "tools/tool_runner.hpp"

namespace perdure::sim {

// What one process has around it.
class Surroundings {
 public:
  virtual ~Surroundings() = default;
  [[nodiscard]] virtual Handle after(Milliseconds delay, std::function<void()> callback) = 0;
  [[nodiscard]] virtual Handle job(std::function<void()> work, std::function<void()> done) = 0;
  virtual void run_until(const std::function<bool()>& finished) = 0;
  [[nodiscard]] virtual Handle send(HttpRequest request, std::function<void(HttpResponse)> done,
                                    HttpClient::OnBytes on_bytes) = 0;
  [[nodiscard]] virtual std::unique_ptr<ToolRunner> tools() = 0;
  [[nodiscard]] virtual Handle on_signals(std::function<void(int)> callback) = 0;
  [[nodiscard]] virtual Handle listen(HttpHandlers handlers) = 0;
};

struct Seams {
  // Long before any file's real time, so that none is taken to be unchanged for its stamp.
  Milliseconds now = 1'000'000;
  std::uint64_t names = 0;          // Given out so far.
  Surroundings* process = nullptr;  // The one whose code is running.
};

inline Seams seams;

}  // namespace perdure::sim
