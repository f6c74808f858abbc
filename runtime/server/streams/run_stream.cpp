#include <cmath>
#include <memory>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/server/rest/following.hpp"
#include "runtime/server/rest/functions.hpp"
#include "runtime/server/streams/streams.hpp"

namespace perdure {
namespace {

struct RunRequest : StartRequest, Functions {
  bool resume = false;
  bool attend = true;
  bool quiet = false;
  static constexpr std::array required = {"agent"};
};
BOOST_DESCRIBE_STRUCT(RunRequest, (StartRequest, Functions), (resume, attend, quiet))

// To name the agent that a session has is no change, so a worker that runs it need not stop.
bool runs_with(const Requester& who, const RunRequest& request) {
  return who.storage.store->is_owned(request.id) &&
         load_state(find_session(who.storage, request.id)).config.agent.name == request.agent;
}

Accepted open_run(const Requester& who, RunRequest request) {
  if (request.attend) {
    request.caller = caller_with(request);
  } else if (!request.tools.empty() || request.answer) {
    throw bad_input("a client that does not attend the session cannot give it functions");
  } else if (request.resume && runs_with(who, request)) {
    request.agent.clear();
  }
  Accepted accepted =
      request.resume ? resume_session(who, as_resumption(request)) : start_session(who, request);
  if (!brings_functions(request.caller)) {
    require_program(who, accepted);
  }
  return accepted;
}

// Tells a client of a session until that comes to rest. If the client attends it, it runs only
// while this lives, so the client's death is a crash.
class RunStream {
 public:
  RunStream(ApiCall& call, std::string id, Seq after)
      : call_(call.shared_from_this()), id_(std::move(id)) {
    begin(after);
  }

  RunStream(ApiCall& call, Accepted& accepted, Seq after, bool has_functions)
      : call_(call.shared_from_this()),
        id_(accepted.id),
        is_attending_(accepted.journal && has_functions) {
    if (is_attending_) {
      attending_ = call.backend.client_tools.attend(
          id_, call.who.user, [this](const char* name, const Json& data) { write(name, data); });
    }
    hand_to_fleet(
        call, accepted, [this, after] { begin(after); },
        is_attending_ ? Fleet::Attendance::by_request : Fleet::Attendance::by_worker);
  }
  RunStream(const RunStream&) = delete;
  RunStream& operator=(const RunStream&) = delete;

  ~RunStream() {
    updates_.reset();
    if (is_attending_) {
      call_->backend.fleet.drop(id_);
    }
  }

 private:
  // Not before the fleet has taken the session, so that a refusal can still have a status.
  void begin(Seq after) {
    call_->reply.open_stream({}, [] {});
    write("start", Json::Object{{"id", id_}});
    const bool is_quiet = call_->fields["quiet"].is_true();
    if (is_quiet || is_attending_) {
      resting_ = call_->backend.fleet.await_rest(id_, [this, is_quiet](const std::string& failure) {
        is_attending_ = false;
        if (is_quiet) {
          end_with_session(*call_, id_, failure);
        }
      });
    }
    if (!is_quiet) {
      take(update::Position{after});
      updates_ = follow(*call_, id_, after, [this](const Update& next) {
        std::visit([this](const auto& held) { take(held); }, next);
      });
    }
  }

  void write(const char* name, const Json& data) {
    call_->reply.write(server_event(name, data));
    has_news_ = true;
  }

  void take(const update::Position& position) {
    if (std::exchange(has_news_, false)) {
      call_->reply.write(fmt::format("id: {}\n", position.seq) +
                         server_event("position", Json::Object{{"seq", position.seq}}));
    }
  }

  void take(const auto&) {}
  void take(const update::Message& message) { write("message", to_json(message)); }
  void take(const update::ReplyStart& start) { write("reply_start", to_json(start)); }
  void take(const update::Text& text) { write("text", to_json(text)); }
  void take(const update::TextReset& reset) { write("reset", to_json(reset)); }
  void take(const update::ReplyEnd&) { write("reply_end", Json::Object()); }
  void take(const update::CallProposed& call) { write("call", to_json(call)); }
  void take(const update::CallStart& start) { write("call_start", to_json(start)); }
  void take(const update::CallProgress& progress) { write("progress", to_json(progress)); }
  void take(const update::CallEnd& end) { write("call_end", to_json(end)); }
  void take(const update::DecisionNeeded& call) { write("decision", to_json(call)); }

  void take(const update::Stop& stop) {
    if (stop.cause) {
      std::rethrow_exception(stop.cause);
    }
    write("stop", to_json(*stop.session));
    call_->reply.end_stream();
  }

  std::shared_ptr<ApiCall> call_;  // The reply may let go of it first.
  std::string id_;
  bool is_attending_ = false;
  bool has_news_ = false;  // Something has been sent since the last position.
  Handle resting_;
  Handle attending_;
  Handle updates_;
};

void attend(ApiCall& call) {
  call.backend.jobs.run(call, Lane::steering, [&call] {
    auto request = from_json<RunRequest>(call.fields);
    const bool has_functions = !request.tools.empty() || request.answer;
    const bool may_exist = !request.id.empty() || !call.who.key.empty();
    const Seq after = may_exist ? last_seq(call.who, new_session_id(call.who, request.id)) : 0;
    const auto accepted = std::make_shared<Accepted>(open_run(call.who, std::move(request)));
    return [&call, accepted, after, has_functions] {
      call.answer([&] {
        call.reply.keep(std::make_shared<RunStream>(call, *accepted, after, has_functions));
      });
    };
  });
}

struct FollowRequest {
  std::string session;
  std::optional<Seq> after;
  bool quiet = false;
};
BOOST_DESCRIBE_STRUCT(FollowRequest, (), (session, after, quiet))

void follow_session(ApiCall& call) {
  if (const Json seen = call.fields["Last-Event-ID"]; seen.is_number()) {
    call.fields.set("after", seen);
  }
  call.backend.jobs.run(call, Lane::quick, [&call] {
    const auto from = from_json<FollowRequest>(call.fields);
    require_session(call.who.storage, from.session);
    const Seq after = from.after.value_or(last_seq(call.who, from.session));
    return [&call, id = from.session, after] {
      call.answer([&] { call.reply.keep(std::make_shared<RunStream>(call, id, after)); });
    };
  });
}

HttpError no_such_ticket() {
  return {404, "nothing waits for that ticket: it has timed out, or its run has ended"};
}

struct ProgressRequest {
  std::string ticket;
  std::string text;
  static constexpr std::array required = {"text"};
};
BOOST_DESCRIBE_STRUCT(ProgressRequest, (), (ticket, text))

void report_progress(ApiCall& call) {
  const auto order = call.backend.client_tools.order_of(call.who, call.fields["ticket"].text());
  if (!order) {
    throw no_such_ticket();
  }
  call.backend.fleet.report_progress(root_of(order->session), order->call,
                                     call.fields["text"].text());
  call.reply.send({200, "{}"});
}

// What a call has spent on a model.
struct CallUsage {
  std::size_t input_tokens = 0;
  std::size_t cached_tokens = 0;
  std::size_t output_tokens = 0;
  double cost = 0;
};
BOOST_DESCRIBE_STRUCT(CallUsage, (), (input_tokens, cached_tokens, output_tokens, cost))

struct ResultRequest {
  std::string ticket;
  FunctionOutcome outcome = FunctionOutcome::unknown;
  std::string output;
  CallUsage usage;
  static constexpr std::array required = {"outcome"};
};
BOOST_DESCRIBE_STRUCT(ResultRequest, (), (ticket, outcome, output, usage))

void report_result(ApiCall& call) {
  auto [ticket, outcome, output, given] = from_json<ResultRequest>(call.fields);
  // A user's token does not add to what the operator accounts for.
  const Usage usage = call.who.user.empty() ? Usage{.input = given.input_tokens,
                                                    .cached = given.cached_tokens,
                                                    .output = given.output_tokens,
                                                    .cost = std::llround(given.cost * money_unit)}
                                            : Usage();
  if (!call.backend.client_tools.report(call.who, ticket, outcome, std::move(output), usage)) {
    throw no_such_ticket();
  }
  call.reply.send({200, "{}"});
}

}  // namespace

void end_with_session(ApiCall& call, const std::string& id, const std::string& failure) {
  call.backend.jobs.run(call, Lane::quick, [&call, id, failure] {
    if (!failure.empty()) {
      throw HttpError(500, failure);
    }
    return [&call, last = server_event("stop", to_json(view_session(call.who, {id})))] {
      call.answer([&] {
        call.reply.write(last);
        call.reply.end_stream();
      });
    };
  });
}

Routes run_routes() {
  const Operation run{takes<RunRequest>(), {gives_events()}, attend};
  const Operation report{takes<ResultRequest>(), {gives<Json::Object>()}, report_result};
  const Operation progress{takes<ProgressRequest>(), {gives<Json::Object>()}, report_progress};
  const Operation updates{takes<FollowRequest>(), {gives_events()}, follow_session};
  const RouteTraits rejoinable{.audience = Audience::users,
                               .headers = event_route().traits.headers};
  return {
      {"GET", "/v1/sessions/{id}/updates", "followSession",
       "Follow a session until it comes to rest", updates, rejoinable},
      {"POST", "/v1/runs/progress/{ticket}", "reportProgress",
       "Tell those who follow a session how a call is going", progress,
       RouteTraits{.audience = Audience::users, .is_open_while_stopping = true}},
      {"POST", "/v1/runs", "attendRun", "Run a session while the client carries out its functions",
       run, RouteTraits{.audience = Audience::users}},
      {"POST", "/v1/runs/results/{ticket}", "reportResult",
       "Report how a `run` or `check` event ended", report,
       RouteTraits{.audience = Audience::users, .is_open_while_stopping = true}}};
}

}  // namespace perdure
