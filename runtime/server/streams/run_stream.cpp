#include <cmath>
#include <memory>
#include <utility>

#include "runtime/server/streams/streams.hpp"
#include "runtime/service/updates.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

BOOST_DEFINE_ENUM_CLASS(FunctionEffect, none, idempotent, once)

struct FunctionFields {
  std::string name;
  std::string description;
  Json::Object parameters;
  FunctionEffect effect = FunctionEffect::once;
  std::vector<std::string> key;
  bool approval = false;
  bool check = false;   // The client can tell whether a call of it has happened.
  bool review = false;  // The client says which calls of it need approval.
  double timeout = default_tool_timeout / 1000.0;
  static constexpr std::array required = {"name"};
};
BOOST_DESCRIBE_STRUCT(FunctionFields, (),
                      (name, description, parameters, effect, key, approval, check, review,
                       timeout))

struct RunRequest : StartRequest {
  bool resume = false;
  std::vector<FunctionFields> tools;
  std::optional<Json::Object> answer;  // Its schema. The client reviews each answer that fits.
};
BOOST_DESCRIBE_STRUCT(RunRequest, (StartRequest), (resume, tools, answer))

Tool tool_of(const FunctionFields& function) {
  constexpr std::array effects = {Effect::none, Effect::idempotent, Effect::once};
  Tool tool{.name = function.name, .description = function.description, .kind = ToolKind::function};
  tool.effect = effects.at(static_cast<std::size_t>(function.effect));
  tool.key = function.key;
  tool.approval = function.approval;
  tool.checks_itself = function.check;
  tool.reviewed = function.review;
  tool.timeout = std::llround(function.timeout * 1000);
  return with_parameters(std::move(tool),
                         function.parameters.empty() ? Json() : Json(function.parameters));
}

Accepted open_run(const Requester& who, RunRequest request) {
  request.caller.emplace();
  for (const FunctionFields& function : request.tools) {
    request.caller->tools.push_back(tool_of(function));
  }
  if (request.answer) {
    if (const Refusal refusal = check_schema(*request.answer)) {
      throw bad_input("the answer's type has no usable JSON Schema: " + *refusal);
    }
    request.caller->answer_schema = serialize(*request.answer);
    request.caller->reviews_answer = true;
  }
  return request.resume ? resume_session(who, as_resumption(request)) : start_session(who, request);
}

// A session with functions runs only while this lives, so its client's death is a crash.
class RunStream {
 public:
  RunStream(ApiCall& call, Accepted& accepted)
      : call_(call.shared_from_this()),
        id_(accepted.id),
        is_attending_(accepted.journal && has_functions(accepted.journal->session().config.agent)) {
    if (accepted.journal) {
      attending_ = call.backend.client_tools.attend(
          id_, [this](const char* name, const Json& data) { write(name, data); });
    }
    hand_to_fleet(call, accepted, [this] { open(); });
    updates_ = subscribe(call.backend.fleet, id_, [this](const Update& next) {
      std::visit([this](const auto& held) { take(held); }, next);
    });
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
  void take(const update::CallEnd& end) { offer("call_end", end); }
  void take(const update::DecisionNeeded& call) { offer("decision", call); }

  void take(const update::Stop& stop) {
    is_attending_ = false;
    open();
    ApiCall& call = *call_;
    call.backend.jobs.run(call, Lane::quick, [&call, id = id_, stop] {
      if (!stop.failure.empty()) {
        throw HttpError(500, stop.failure);
      }
      return [&call, last = server_event("stop", to_json(view_session(call.who, {id})))] {
        call.answer([&] {
          call.reply.write(last);
          call.reply.end_stream();
        });
      };
    });
  }

  std::shared_ptr<ApiCall> call_;  // The reply may let go of it first.
  std::string id_;
  bool is_attending_;
  bool is_open_ = false;
  Handle attending_;
  Handle updates_;
};

void attend(ApiCall& call) {
  call.backend.jobs.run(call, Lane::steering, [&call] {
    const auto accepted =
        std::make_shared<Accepted>(open_run(call.who, from_json<RunRequest>(call.fields)));
    return [&call, accepted] {
      call.answer([&] { call.reply.keep(std::make_shared<RunStream>(call, *accepted)); });
    };
  });
}

struct ResultRequest {
  std::string ticket;
  FunctionOutcome outcome = FunctionOutcome::unknown;
  std::string output;
  static constexpr std::array required = {"outcome"};
};
BOOST_DESCRIBE_STRUCT(ResultRequest, (), (ticket, outcome, output))

void report_result(ApiCall& call) {
  auto [ticket, outcome, output] = from_json<ResultRequest>(call.fields);
  if (!call.backend.client_tools.report(call.who, ticket, outcome, std::move(output))) {
    throw HttpError(404, "nothing waits for that ticket: it has timed out, or its run has ended");
  }
  call.reply.send({200, "{}"});
}

}  // namespace

Routes run_routes() {
  const Operation run{takes<RunRequest>(), {gives_events()}, attend};
  const Operation report{takes<ResultRequest>(), {gives<Json::Object>()}, report_result};
  return {
      {"POST", "/v1/runs", "attendRun", "Run a session while the client carries out its functions",
       run, RouteTraits{.audience = Audience::users}},
      {"POST", "/v1/runs/results/{ticket}", "reportResult",
       "Report how a `run` or `check` event ended", report,
       RouteTraits{.audience = Audience::users, .is_open_while_stopping = true}}};
}

}  // namespace perdure
