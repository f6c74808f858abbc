#pragma once

// Opens the session of an outside program, which has no agent file and may have any name.

#include <string>

#include "runtime/service/steering.hpp"

namespace perdure {

struct OpenRequest {
  std::string name;
  std::string id;
  Variables variables;
  std::string message;
  bool resume = false;  // The session must exist, and keeps its variables.
  bool reopen = false;  // One that is done goes on too, as for a chat's next turn.
  static constexpr std::array required = {"name"};
};
BOOST_DESCRIBE_STRUCT(OpenRequest, (), (name, id, variables, message, resume, reopen))

// Starts it, or resumes it if it has that name and those variables. One that is cancelled stays so.
// There is no journal if the session has an owner, which may be this process.
[[nodiscard]] Accepted open_program(const Requester& who, const OpenRequest& request);

}  // namespace perdure
