#pragma once

// Starting and resuming sessions.

#include <optional>
#include <string>
#include <vector>

#include "runtime/agent/agent_file.hpp"
#include "runtime/models/transcript.hpp"
#include "runtime/operations/place.hpp"

namespace perdure {

inline constexpr std::size_t max_message_bytes = std::size_t{16} << 20U;

// What a caller says about a message. The kind and the importance are scored if they are not given.
struct Labels {
  std::optional<MessageKind> kind;
  std::optional<int> importance;
  std::string metadata;
  Override override;
};

// What a program adds to the agent that it runs. The session keeps it until a caller brings
// another.
struct Caller {
  std::vector<Tool> tools;
  std::string instructions;
  std::string answer_schema;
};

// What a user brings to a session. Whatever is empty stays as it is.
struct Input {
  std::string id;  // For a new session, a random one if empty.
  std::string agent_file;
  std::string message;
  Labels labels;
  std::string workspace;
  Variables variables;
  std::vector<std::string> pins;
  ModelOverride model;
  bool keeps_chosen_model = true;  // When the same agent's file is read again.
  bool trust = false;
  bool reclaim = false;                  // Take back a session whose bundle was lost.
  std::string role_file;                 // A template in place of the role's.
  std::vector<Image> images;             // With the message.
  std::optional<Definition> definition;  // In place of an agent file.
  std::optional<Caller> caller;          // Only with an agent file or a definition.
  std::string key;                       // See Queued.
  std::optional<Transcript> history;     // Messages from elsewhere, in place of `message`.
  Variables scope_values;                // For a subagent: its parent's.
};

[[nodiscard]] Definition read_definition(const Input& input, const Variables& known);

[[nodiscard]] Spoke user_message(std::string text, const Labels& labels = {});

// Both throw bad input before anything is stored. The Journal holds the input, not yet committed.

// If the id exists with the same task, this resumes it instead.
[[nodiscard]] Journal begin_session(const Place& place, Input input);

// A session that is done or cancelled stays so, unless the input has a message.
[[nodiscard]] Journal resume_session(const Place& place, const Input& input);
[[nodiscard]] Journal resume_owned(const Place& place, Ownership owner, const Input& input);

// Throws bad input unless the session was begun with this agent, task and variables.
void require_same_task(const Session& session, const std::string& agent, const Input& input);

// Records the input in a session that is already owned.
void record_input(Journal& journal, const Input& input);

// A subagent's session, begun or taken up again. It is as trusted as its parent's call is.
[[nodiscard]] Journal open_child(const Place& place, const Input& input,
                                 const WorkspaceSet& workspace, bool trusted);

// What is posted to a session that someone else is running. Throws bad input.
[[nodiscard]] Queued queued_message(const Agent& agent, const Input& input);

}  // namespace perdure
