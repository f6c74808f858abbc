#pragma once

// Sessions as users see them. A view never writes, and never waits for a session's owner.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/service/types/requester.hpp"
#include "runtime/service/views/agent_review.hpp"
#include "runtime/service/views/plan_view.hpp"

namespace perdure {

// Only a list has `damaged`.
BOOST_DEFINE_ENUM_CLASS(SessionStatus, running, interrupted, waiting, done, failed, cancelled,
                        moved, sleeping, damaged)

[[nodiscard]] SessionStatus public_status(Status status);

// Why a session is `interrupted`: its process died, it waits for one, its process was asked to
// stop, or it is a fork or a transcript that nobody has set going.
BOOST_DEFINE_ENUM_CLASS(Interruption, crash, queued, stopped, not_started)

// A damaged session has a `reason` in place of what could not be read.
struct SessionRow {
  std::string id;
  SessionStatus status = SessionStatus::running;
  Omittable<int> turn;
  Omittable<std::string> agent;
  Omittable<std::string> task;
  Omittable<std::string> updated;
  Omittable<std::string> reason;
  Omittable<std::string> cursor;
  Omittable<std::string> wake_at;  // These two are as in SessionView.
  Omittable<std::vector<std::string>> awaits;
  Omittable<std::string> needs;  // From a person.
  Omittable<Interruption> interruption;
};
BOOST_DESCRIBE_STRUCT(SessionRow, (),
                      (id, status, turn, agent, task, updated, reason, cursor, wake_at, awaits,
                       needs, interruption))

// Nothing if the session is not there, or has had no event from `since` on.
[[nodiscard]] std::optional<SessionRow> row_of(Store& store, const std::string& id,
                                               Milliseconds since = 0);

// The session's own subagents, without theirs.
[[nodiscard]] std::vector<SessionRow> list_children(const Log& log);

struct CallView {
  std::string call;
  std::string tool;
  Json arguments;
  std::string reason;
  Omittable<bool> question;  // Set if it waits for an answer, and not for approval.
  Omittable<bool> login;     // Set if its server wants one.
  Omittable<std::string> until;
  Omittable<std::string> subagent;  // The session that has the call, if it is another.
  std::string version;              // For a decision to name.
};
BOOST_DESCRIBE_STRUCT(CallView, (),
                      (call, tool, arguments, reason, question, login, until, subagent, version))

struct OpenCalls {
  std::vector<CallView> waiting;
  std::vector<CallView> unknown;
  std::vector<CallView> interrupted;
};
BOOST_DESCRIBE_STRUCT(OpenCalls, (), (waiting, unknown, interrupted))

// `session` is a state of `log`. The calls of its subagents follow its own.
[[nodiscard]] OpenCalls open_calls_of(const Log& log, const Session& session);

// Those that wait for an approval or an answer, and not to be settled.
[[nodiscard]] std::vector<CallView> calls_to_decide(const OpenCalls& calls);

struct DecisionView {
  std::string decision;  // approved, denied, answered, settled or cancelled
  std::optional<std::string> call;
  std::optional<std::string> tool;
  std::optional<std::string> by;
  std::string time;
  Omittable<bool> happened;  // For a settlement.
};
BOOST_DESCRIBE_STRUCT(DecisionView, (), (decision, call, tool, by, time, happened))

struct QueuedMessage {
  std::string id;    // Equal messages have the same.
  std::string text;  // Its first 4 KiB.
};
BOOST_DESCRIBE_STRUCT(QueuedMessage, (), (id, text))

struct LeftOutFile {
  std::string path;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(LeftOutFile, (), (path, reason))

struct FilesView {
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  std::vector<LeftOutFile> left_out;  // The first of them.
  std::size_t left_out_total = 0;     // A folder that is left out whole counts as one.
};
BOOST_DESCRIBE_STRUCT(FilesView, (), (count, bytes, left_out, left_out_total))

struct UsageView {
  std::size_t input_tokens = 0;
  std::size_t cached_tokens = 0;
  std::size_t cache_write_tokens = 0;
  std::size_t output_tokens = 0;
  std::optional<Json::Number> cache_hit_rate;
  std::optional<Json::Number> cost;
};
BOOST_DESCRIBE_STRUCT(UsageView, (),
                      (input_tokens, cached_tokens, cache_write_tokens, output_tokens,
                       cache_hit_rate, cost))

[[nodiscard]] UsageView usage_view(const Usage& usage);

struct MoveView {
  std::string url;
  bool finished = false;  // That server has said that the session has arrived.
};
BOOST_DESCRIBE_STRUCT(MoveView, (), (url, finished))

// The open calls include those of its subagents. A session that waits can have an answer too.
struct SessionView : OpenCalls {
  std::string id;
  SessionStatus status = SessionStatus::running;
  std::optional<std::string> reason;
  std::optional<std::string> wake_at;  // Its next timer, while it sleeps or waits.
  std::vector<std::string> awaits;     // The events that it or a subagent waits for.
  int turn = 0;
  std::string agent;
  std::string task;
  std::string workspace;
  std::optional<FilesView> files;  // If the workspace is named.
  std::optional<std::string> parent;
  bool needs_agent = false;
  std::string updated;
  std::optional<std::string> answer;
  Omittable<bool> program;         // Set if an outside program makes its calls.
  Omittable<bool> answer_is_json;  // Set if it has to follow a schema.
  Variables variables;
  Omittable<bool> undone;  // Set once it has undone its steps, after which it never goes on.
  std::vector<StepView> steps;
  std::vector<Activity> activity;  // Its own, without that of its subagents.
  std::vector<std::string> pins;
  std::optional<std::string> model;
  std::size_t queued = 0;  // With the runtime's own notices.
  std::vector<QueuedMessage> queue;
  std::vector<std::string> signals;  // The names of those that it keeps, each once.
  Omittable<bool> can_undo;
  Omittable<Interruption> interruption;
  UsageView usage;
  std::vector<SessionRow> children;
  std::optional<std::string> user;
  std::vector<DecisionView> decisions;  // The latest 20.
  Seq seq = 0;
  bool trusted = false;
  Omittable<MoveView> move;       // If it was moved to a server.
  Omittable<AgentReview> review;  // Unless it is trusted.
};
BOOST_DESCRIBE_STRUCT(SessionView, (OpenCalls),
                      (id, status, reason, wake_at, awaits, turn, agent, task, workspace, files,
                       parent, needs_agent, updated, answer, program, answer_is_json, variables,
                       undone, steps, activity, pins, model, queued, queue, signals, can_undo,
                       interruption, usage, children, user, decisions, seq, trusted, move, review))

struct ViewRequest {
  std::string session;
  std::optional<int> turn;
};
BOOST_DESCRIBE_STRUCT(ViewRequest, (), (session, turn))

// As it stands now, or after the calls of a turn had finished.
[[nodiscard]] SessionView view_session(const Requester& who, const ViewRequest& request);

// Whether it is trusted or not.
[[nodiscard]] AgentReview review_session(const Requester& who, const std::string& id);

}  // namespace perdure
