#pragma once

// The real directories that simulated sessions work in. Their files are small, and none is nested.

#include <map>
#include <string>

#include "state/files.hpp"

namespace perdure::sim {

// The only file that ever holds the secret, and so must stay behind.
inline constexpr const char* secret_file = "token.txt";

using Files = std::map<std::string, std::string>;  // Their content, by name.

[[nodiscard]] Files files_in(const std::string& directory);
void write_files(const std::string& directory, const Files& files);

// Whether the manifest has exactly the directory's files, but for the secret one.
[[nodiscard]] bool is_recorded(const std::string& directory, const Manifest& manifest);

}  // namespace perdure::sim
