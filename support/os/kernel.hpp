#pragma once

// System calls that glibc 2.28 has no functions for, and that Linux 4.18 or a container may refuse.

#include <climits>
#include <functional>
#include <string>

#include <sys/types.h>

namespace perdure {

// Closes the descriptors from `first` to `last`. False, with errno set, if it cannot. It is
// async-signal-safe, for use after fork.
bool close_descriptors(int first, int last = INT_MAX);

// Sends SIGKILL to a process that is not a child, if `is_target` says that its id has not passed to
// another. Before Linux 5.3 the id can still do so in the instant after that answer.
void kill_stranger(pid_t process, const std::function<bool()>& is_target);

// True only if the path exists and passes no symbolic link. Before Linux 5.6 it is always false.
[[nodiscard]] bool is_free_of_links(const std::string& path);

}  // namespace perdure
