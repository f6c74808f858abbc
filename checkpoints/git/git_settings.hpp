#pragma once

// The part of a repository's configuration that may travel. It is pure.

#include <map>
#include <string>
#include <string_view>

namespace perdure {

// Each key's values, with a line end after each.
using GitSettings = std::map<std::string, std::string>;

// Takes what `git config --list -z` prints. Only settings that are known to run no program are
// kept, and a URL loses its credentials. Its own result passes unchanged, so it also serves for
// settings that somebody else has written.
[[nodiscard]] GitSettings portable_settings(std::string_view listing);

// In the form that portable_settings() takes.
[[nodiscard]] std::string settings_listing(const GitSettings& settings);

// Whether the repository leaves some of its objects with a remote, until they are needed.
[[nodiscard]] bool is_partial_clone(const GitSettings& settings);

}  // namespace perdure
