#pragma once

// For threads beside the event loop's. A job that only has to be off the loop belongs on a Pool.

#include <functional>
#include <thread>

#include "support/os/files.hpp"

namespace perdure {

// A thread that takes no signals but those of its own faults. The rest are the event loop's.
[[nodiscard]] std::thread quiet_thread(std::function<void()> body);

// For one thread to wake another. It does not block.
[[nodiscard]] Descriptor new_eventfd();

}  // namespace perdure
