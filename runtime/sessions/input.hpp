#pragma once

// What a request brings to a session, once the service has checked it. These functions store
// nothing, and any thread may call them.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/agent/agent_file.hpp"
#include "runtime/models/transcript.hpp"
#include "state/definition/agent.hpp"
#include "state/session.hpp"
#include "support/json.hpp"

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
  std::string sampling;  // See Agent.
  bool reviews_answer = false;
  std::string user;  // Set if it came with that user's token.
};

[[nodiscard]] bool brings_functions(const std::optional<Caller>& caller);

// What a user brings to a session. Whatever is empty stays as it is.
struct Input {
  std::string id;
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
  std::string resembles;                 // A new session is another branch of this one.
  std::string nonce;                     // For Began; random if empty.
  bool is_served = false;                // It came through a server that others may use too.
  bool has_sequel = false;               // Its sender records a message next.
  std::string sender;                    // Who decides, should the message answer a question.
  bool is_woken = false;                 // A timer or a signal has it go on, and no person.
  // What a worker has registered for the agent. It replaces the functions that the session has.
  std::shared_ptr<const Caller> functions;
  bool queue = false;  // Its message is never taken as the answer to a question.
};

// `text` itself, if it is UTF-8 and no longer than a message may be.
std::string checked_text(const std::string& text, std::string_view what);

// `tool` with `schema` as its parameters, among which its key must be. Null takes any object.
[[nodiscard]] Tool with_parameters(Tool tool, Json schema);

[[nodiscard]] bool names_agent(const Input& input);

// The agent that the input names, with its caller's additions. Throws bad input.
[[nodiscard]] Definition read_definition(const Input& input, const Variables& known);

// In place of what an earlier caller added, and with a worker's `functions` unless they are null.
// Throws bad input if the agent cannot take one more tool of that name.
void add_caller(Agent& agent, Caller caller, const Caller* functions = nullptr);

// Only whoever supplied a session's functions may run, replace or remove them: the user whose token
// did, or else an operator, for whom `user` is empty. These throw a `forbidden` error otherwise.
void require_supplier(const Session& session, const std::string& user);
void require_supplier(const Session& session, const Input& input);

// Throws bad input for a message that this agent cannot read, or with a mode that it lacks.
void check_message(const Agent& agent, const Input& input);

[[nodiscard]] Input without_secrets(Input input, const Agent& agent);

// What makes two runs the same task.
[[nodiscard]] std::string task_hash(const Input& input);

[[nodiscard]] MessageAdded user_message(std::string text, const Labels& labels = {});

// The input's message. One that has none asks for the plan to be carried out.
[[nodiscard]] MessageAdded message_in(const Input& input);

// The values for the scopes of an agent and its subagents: those `given` by a user, or else by the
// agent file. Throws bad input if one is lacking, or makes no scope.
[[nodiscard]] Variables scope_values_for(const Agent& agent, const Variables& given);

}  // namespace perdure
