#pragma once

// Running out of descriptors, processes or the kernel's memory. That says nothing about the work
// that met it, which should wait and try again. Any thread may use these.

#include <cerrno>
#include <cstddef>
#include <string>

#include "support/error.hpp"
#include "support/time.hpp"

namespace perdure {

class Shortage : public Error {
 public:
  explicit Shortage(const Error& cause) : Error(cause) {}
};

// How long to wait before looking again.
inline constexpr Milliseconds shortage_pause = 100;

// Not EAGAIN, which means a shortage only from fork() and execve().
[[nodiscard]] bool is_shortage(int error_number);

// After a system call has failed: throws a Shortage if that was the cause.
void throw_if_shortage(const std::string& action, int error_number = errno);

// The same, but any other failure is thrown too, as a system_failure().
[[noreturn]] void throw_system_failure(const std::string& action, int error_number = errno);

// Raises the process's soft limit as far as a server can use, and gives the limit.
std::size_t raise_descriptor_limit();

// A reserve is the few descriptors that are kept for finishing the work under way: 32, or an eighth
// of a small limit. This says whether so many reserves are free. It opens no descriptor.
[[nodiscard]] bool has_spare_descriptors(std::size_t reserves = 1);

}  // namespace perdure
