#pragma once

// LMDB follows whatever its file says, through a map. So damage can be a signal and not an error.

#include <array>
#include <csignal>
#include <functional>
#include <string>

#include "support/error.hpp"

namespace perdure {

inline constexpr std::array fault_signals = {SIGBUS, SIGSEGV, SIGABRT, SIGFPE};

// While one of these exists, a fault on its thread is put down to the store.
class FaultScope {
 public:
  FaultScope();
  FaultScope(const FaultScope&) = delete;
  FaultScope& operator=(const FaultScope&) = delete;
  ~FaultScope();
};

// What such a fault means.
[[nodiscard]] Error store_fault();

// For a program's main(). Such a fault then writes `line` to standard error, and ends the process
// with the status 1. Any other fault takes its usual course.
void report_store_faults(std::string line);

// Does `work` in a copy of this process, and waits for it. Its Error is thrown here, and a crash
// becomes a `damaged` one. It must open anew any store that it uses.
void in_child_process(const std::function<void()>& work);

}  // namespace perdure
