#pragma once

// Who asks the service for an operation, and the parts that several requests share.
//
// An operation is a function of a Requester and a request. Unless it takes a Host or a Fleet, it
// blocks, and any thread may call it. It throws an Error if it cannot be done.

#include <optional>
#include <string>
#include <vector>

#include "runtime/host/served_agents.hpp"
#include "runtime/service/types/fields.hpp"
#include "support/os/event_loop.hpp"
#include "support/os/files.hpp"

namespace perdure {

// What it refers to has to outlive the operation.
struct Requester {
  const OpenStore& storage;  // NOLINT(cppcoreguidelines-avoid-const-or-ref-data-members)
  // Set for a remote client, which can name these agents, and no path, command or URL.
  const ServedAgents* served = nullptr;
  // A hash of its idempotency key, if it gave one. A request whose key is known is not done again.
  std::string key;
  // A long operation calls this now and then. It may throw, which ends the operation as a failure.
  OnProgress progress = [](std::uint64_t, std::uint64_t) {};
  // Set for the holder of a user's token, who reaches only what is that user's. Anyone else is an
  // operator, who reaches everything.
  std::string user;
  bool may_approve = true;
};

// As decisions record it.
[[nodiscard]] std::string name_of(const Requester& who);

// For an operation that waits on a loop of its own: calls `progress` several times a second, so
// that the requester can end the wait.
[[nodiscard]] Handle keep_reporting(const Requester& who, EventLoop& loop);

// Throws bad input if a remote client's request has something that only a local user may give.
void require_local(const Requester& who, bool is_given);

// The file of the agent that a request names: a local user gives its path, and a remote client the
// name that it is served under. Empty stays empty.
[[nodiscard]] std::string agent_file_of(const Requester& who, const std::string& agent);

// `id` if there is one. The same idempotency key gives the same id; without one, it is random.
[[nodiscard]] std::string new_session_id(const Requester& who, const std::string& id);

// What holds for the rest of a session. Whatever is empty stays as it is.
struct Settings {
  std::string agent;
  Variables variables;
  std::vector<std::string> pins;
  std::optional<Caller> caller;
  bool is_program = false;  // `agent` names an outside program, as it does if that is a workflow.

  // For a local user only.
  std::string workspace;
  ModelOverride model;
  bool keeps_chosen_model = true;  // When the same agent's file is read again.
  std::string role_file;
  bool trust = false;
};
BOOST_DESCRIBE_STRUCT(Settings, (), (agent, variables, pins))

BOOST_DEFINE_ENUM_CLASS(MessageType, instruction, data, chatter)

struct UserMessage {
  std::string message;
  std::vector<Image> images;
  std::string mode;
  std::string preset;
  std::optional<MessageType> type;
  std::optional<double> importance;  // From 0 to 1.
  std::optional<Json::Object> metadata;
};
BOOST_DESCRIBE_STRUCT(UserMessage, (), (message, images, mode, preset, type, importance, metadata))

// Checks what every front end's users give, and throws bad input.
[[nodiscard]] Input input_of(const Requester& who, const std::string& id, const Settings& settings,
                             const UserMessage& message = {});

// A file or s3://BUCKET/KEY, which only a local user may name. With a descriptor it is that open
// stream, which stays the caller's to close, and the name is only for messages.
struct Endpoint {
  std::string name;
  int descriptor = -1;
};

}  // namespace perdure
