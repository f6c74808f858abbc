#pragma once

// Reads this process's environment, which Perdure never changes. So any thread may call.

#include <initializer_list>
#include <string>
#include <vector>

namespace perdure {

// The value of the first of these variables that is set and not empty. A name may be null.
[[nodiscard]] std::string first_set(std::initializer_list<const char*> names,
                                    const std::string& otherwise = {});

// As NAME=VALUE, for a program that fetches the user's credentials. A tool gets far less.
[[nodiscard]] std::vector<std::string> whole_environment();

}  // namespace perdure
