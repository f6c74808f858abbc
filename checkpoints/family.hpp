#pragma once

// A subagent's session is named after its parent's and the call that it answers: PARENT:CALL. So a
// family needs no records of its own, and keeps together under a new id.

#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/store.hpp"

namespace perdure {

[[nodiscard]] inline std::string child_id(const std::string& parent, const std::string& call) {
  return parent + ':' + call;
}

[[nodiscard]] inline bool is_child(std::string_view id) {
  return id.find(':') != std::string_view::npos;
}

// The session at the top, which is the one that people run, move and delete.
[[nodiscard]] inline std::string root_of(const std::string& id) {
  return id.substr(0, id.find(':'));
}

// Children, theirs, and so on.
[[nodiscard]] std::vector<std::string> descendants(Store& store, const std::string& id);

// The session itself, and then those.
[[nodiscard]] std::vector<std::string> family_of(Store& store, const std::string& id);

// For one who owns the root, which keeps all others away. It holds no lock of its own, as a session
// can have more children than a process has descriptors.
[[nodiscard]] Ownership own_descendant(Store& store, const std::string& id);

// For one who owns the root.
void remove_descendants(Store& store, const std::string& id);

}  // namespace perdure
