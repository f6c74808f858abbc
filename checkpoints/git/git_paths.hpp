#pragma once

#include <functional>
#include <string>

namespace perdure {

// Whether a file at this relative path could make Git run a program, as a hook, a configuration or
// a pointer to one does. Git takes any folder with a HEAD and objects for a repository, whatever
// its name, so `exists` is asked about the paths beside this one. It does no I/O of its own.
[[nodiscard]] bool controls_git(const std::string& path, bool is_link,
                                const std::function<bool(const std::string&)>& exists);

}  // namespace perdure
