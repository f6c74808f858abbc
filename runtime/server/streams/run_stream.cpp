#include <cmath>
#include <memory>
#include <utility>

#include "checkpoints/family.hpp"
#include "runtime/server/rest/functions.hpp"
#include "runtime/server/streams/streams.hpp"
#include "runtime/service/updates.hpp"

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
  RunStream(ApiCall& call, std::string id) : call_(call.shared_from_this()), id_(std::move(id)) {
    open();
    follow();
  }

  RunStream(ApiCall& call, Accepted& accepted, bool has_functions)
      : call_(call.shared_from_this()),
        id_(accepted.id),
        is_attending_(accepted.journal && has_functions) {
    if (is_attending_) {
      attending_ = call.backend.client_tools.attend(
          id_, call.who.user, [this](const char* name, const Json& data) { write(name, data); });
    }
    hand_to_fleet(
        call, accepted, [this] { open(); },
        is_attending_ ? Fleet::Attendance::by_request : Fleet::Attendance::by_worker);
    follow();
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
  void follow() {
    Fleet& fleet = call_->backend.fleet;
    if (call_->fields["quiet"].is_true()) {
      updates_ = fleet.await_rest(
          id_, [this](const std::string& failure) { take(update::Stop{failure}); });
    } else {
      updates_ = subscribe(fleet, id_, [this](const Update& next) {
        std::visit([this](const auto& held) { take(held); }, next);
      });
    }
  }

  // Not before the fleet has taken the session, so that a refusal can still have a status.
  void open() {
    if (!std::exchange(is_open_, true)) {
      call_->reply.open_stream({}, [] {});
      write("start", Json::Object{{"id", id_}});
    }
  }

  void write(const char* name, const Json& data) {
    open();
    call_->reply.write(server_event(name, data));
  }

  void offer(const char* name, const auto& data) {
    if (call_->reply.backlog() < most_stream_backlog) {
      write(name, to_json(data));
    }
  }

  void take(const auto&) {}
  void take(const update::Text& text) { offer("text", text); }
  void take(const update::TextReset& reset) { offer("reset", reset); }
  void take(const update::CallStart& start) { offer("call_start", start); }
  void take(const update::CallProgress& progress) { offer("progress", progress); }
  void take(const update::CallEnd& end) { offer("call_end", end); }
  void take(const update::DecisionNeeded& call) { offer("decision", call); }

  void take(const update::Stop& stop) {
    is_attending_ = false;
    open();
    end_with_session(*call_, id_, stop.failure);
  }

  std::shared_ptr<ApiCall> call_;  // The reply may let go of it first.
  std::string id_;
  bool is_attending_ = false;
  bool is_open_ = false;
  Handle attending_;
  Handle updates_;
};

void attend(ApiCall& call) {
  call.backend.jobs.run(call, Lane::steering, [&call] {
    auto request = from_json<RunRequest>(call.fields);
    const bool has_functions = !request.tools.empty() || request.answer;
    const auto accepted = std::make_shared<Accepted>(open_run(call.who, std::move(request)));
    return [&call, accepted, has_functions] {
      call.answer(
          [&] { call.reply.keep(std::make_shared<RunStream>(call, *accepted, has_functions)); });
    };
  });
}

struct FollowRequest {
  std::string session;
  bool quiet = false;
};
BOOST_DESCRIBE_STRUCT(FollowRequest, (), (session, quiet))

void follow(ApiCall& call) {
  call.backend.jobs.run(call, Lane::quick, [&call] {
    const std::string id = call.fields["session"].text();
    require_session(call.who.storage, id);
    return [&call, id] {
      call.answer([&] { call.reply.keep(std::make_shared<RunStream>(call, id)); });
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
  return {
      {"GET", "/v1/sessions/{id}/updates", "followSession",
       "Follow a session until it comes to rest",
       Operation{takes<FollowRequest>(), {gives_events()}, follow},
       RouteTraits{.audience = Audience::users}},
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
