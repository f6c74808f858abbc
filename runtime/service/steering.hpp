#pragma once

// The operations that set a session going and steer it. None of them runs it: each returns what the
// front end needs to do that, in this process or through its Fleet.

#include <optional>
#include <string>
#include <variant>

#include "runtime/host/run.hpp"
#include "runtime/service/types/requester.hpp"

namespace perdure {

struct Accepted {
  std::string id;
  // Owns the session and holds the request's events, which are lost unless it is run or committed.
  // Without one, the request is durable already or had nothing to add.
  std::optional<Journal> journal;
  bool created = false;
  bool is_queued = false;  // Its message is in the inbox of a session that another process runs.
};

// For a front end that can only run the session itself. Throws an `owned` Error without a journal.
[[nodiscard]] Journal journal_of(Accepted accepted);

struct StartRequest : Settings, UserMessage {
  std::string id;
  std::optional<Transcript> history;  // Messages from elsewhere, in place of a task.
  std::string resembles;              // The new session counts as another branch of this one.
  std::string nonce;                  // Starts the ids of its calls; random if empty.
  static constexpr std::array required = {"agent"};
};
BOOST_DESCRIBE_STRUCT(StartRequest, (Settings, UserMessage), (id))

// The same id, agent, task and variables give the same session, which is then resumed.
[[nodiscard]] Accepted start_session(const Requester& who, const StartRequest& request);

struct ResumeRequest : Settings, UserMessage {
  std::string session;
  bool reclaim = false;  // Takes back a moved session whose bundle was lost.
  std::optional<Transcript> history;
  bool has_sequel = false;  // The caller records a message in the journal next.
  bool is_woken = false;    // See Input for these two.
  bool queue = false;
};
BOOST_DESCRIBE_STRUCT(ResumeRequest, (Settings, UserMessage), (session, reclaim))

// The settings and the message of `request`, for the session of its id.
[[nodiscard]] ResumeRequest as_resumption(const StartRequest& request);

// A message to a session that has asked a question is the answer. If another process has the
// session, a message alone is queued for it. With any setting, nothing is stored and an `owned`
// Error is thrown, so the request can be made again.
[[nodiscard]] Accepted resume_session(const Requester& who, const ResumeRequest& request);

struct SendRequest : UserMessage {
  std::string session;
  std::string agent;
  bool queue = false;  // See Input.
  static constexpr std::array required = {"message"};
};
BOOST_DESCRIBE_STRUCT(SendRequest, (UserMessage), (session, agent, queue))

// Through the inbox, unless the session has to be resumed with an agent to read the message.
Accepted send_message(const Requester& who, const SendRequest& request);

// A decision with the `version` of a CallView applies only to the call as that view showed it.
struct ApproveRequest {
  std::string session;
  std::string call;
  std::optional<Json::Object> arguments;  // In place of the model's.
  std::string version;
};
BOOST_DESCRIBE_STRUCT(ApproveRequest, (), (session, call, arguments, version))

// Nothing for an empty text. Throws bad input unless any other is a JSON object.
[[nodiscard]] std::optional<Json::Object> edited_arguments(const std::string& text);

struct DenyRequest {
  std::string session;
  std::string call;
  std::string reason;
  std::string version;
};
BOOST_DESCRIBE_STRUCT(DenyRequest, (), (session, call, reason, version))

struct AnswerRequest {
  std::string session;
  std::string call;
  std::string text;
  std::string version;
  static constexpr std::array required = {"text"};
};
BOOST_DESCRIBE_STRUCT(AnswerRequest, (), (session, call, text, version))

struct SettleRequest {
  std::string session;
  std::string call;
  bool happened = false;
  std::string result;
  std::string version;
  static constexpr std::array required = {"happened"};
};
BOOST_DESCRIBE_STRUCT(SettleRequest, (), (session, call, happened, result, version))

// Without a `key`, the requester's own counts.
struct SignalRequest {
  std::string session;
  std::string name;
  Json value;
  std::string key;
  static constexpr std::array required = {"name"};
};
BOOST_DESCRIBE_STRUCT(SignalRequest, (), (session, name, value, key))

// Null for an empty text. Throws bad input unless any other is JSON.
[[nodiscard]] Json signal_value(const std::string& text);

struct CancelRequest {
  std::string session;
  bool undo = false;  // Its present or next run then undoes what its steps have done.
};
BOOST_DESCRIBE_STRUCT(CancelRequest, (), (session, undo))

struct WithdrawRequest {
  std::string session;
  std::string queued;  // The id of a QueuedMessage.
  static constexpr std::array required = {"queued"};
};
BOOST_DESCRIBE_STRUCT(WithdrawRequest, (), (session, queued))

struct PinRequest {
  std::string session;
  std::string text;
  std::string replace;  // The text or number of a pin to remove.
  static constexpr std::array required = {"text"};
};
BOOST_DESCRIBE_STRUCT(PinRequest, (), (session, text))

struct UnpinRequest {
  std::string session;
  std::string pin;
  static constexpr std::array required = {"pin"};
};
BOOST_DESCRIBE_STRUCT(UnpinRequest, (), (session, pin))

struct ExcludeRequest {
  std::string session;
  Seq ref = 0;
  static constexpr std::array required = {"ref"};
};
BOOST_DESCRIBE_STRUCT(ExcludeRequest, (), (session, ref))

using DecideRequest =
    std::variant<ApproveRequest, DenyRequest, AnswerRequest, SettleRequest, CancelRequest,
                 PinRequest, UnpinRequest, ExcludeRequest, SignalRequest, WithdrawRequest>;

// The decision is durable when this returns, and the session's present or next owner acts on it.
// One that does not apply is bad input, so of two people who decide at once, the second is told.
void record_decision(const Requester& who, const DecideRequest& request);

// Whether a message or a decision on a call is in the inbox. What was posted as a run was ending
// would otherwise wait for the next.
[[nodiscard]] bool has_news(const Log& log);

// As drive(), but it waits up to ten minutes for a database that is away, and then replaces
// `journal`. To the session, a lease that ran out meanwhile is a crash.
std::optional<int> drive_through_outages(Host& host, std::optional<Journal>& journal,
                                         const RunOptions& options);

}  // namespace perdure
