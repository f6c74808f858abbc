// The routes of an outside program. Its stream holds the session, and the other routes name that
// stream, so a program that has lost the session can no longer act on it.

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "runtime/server/rest/functions.hpp"
#include "runtime/server/streams/streams.hpp"
#include "runtime/service/outside/opening.hpp"
#include "runtime/service/outside/program_calls.hpp"
#include "runtime/service/views/session_view.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

class ProgramStream;

struct OpenPrograms {
  std::map<std::string, ProgramStream*> by_token;
  std::set<std::string> sessions;
};
using Programs = std::shared_ptr<OpenPrograms>;

// The session runs only while this lives, so its program's death is a crash.
class ProgramStream : public std::enable_shared_from_this<ProgramStream> {
 public:
  ProgramStream(ApiCall& call, Programs programs, std::string id)
      : call_(call.shared_from_this()), programs_(std::move(programs)), id_(std::move(id)) {}
  ProgramStream(const ProgramStream&) = delete;
  ProgramStream& operator=(const ProgramStream&) = delete;

  ~ProgramStream() {
    const bool was_holding = is_holding_;
    let_go();
    if (was_holding) {
      fleet().drop(id_);
    }
  }

  // Without a journal, it joins a run that the fleet has begun for a worker.
  void open(Accepted& accepted) {
    const bool joins = !accepted.journal;
    if (joins && (programs_->sessions.contains(id_) || !greet())) {
      throw Error(Error::Kind::owned,
                  fmt::format("session {} is busy: another process is running it", id_),
                  ErrorCode::session_busy, {{"session", id_}});
    }
    if (joins) {
      hold();
      return;
    }
    // The Driver begins only after the fleet has called back.
    const auto stored = [this] {
      hold();
      soon_ = call_->backend.host.loop.after(0, [this] { static_cast<void>(greet()); });
    };
    fleet().run(
        std::move(*accepted.journal),
        [call = call_, self = weak_from_this(), id = id_,
         stored](const std::exception_ptr& refusal) {
          if (refusal) {
            call->answer([&] { std::rethrow_exception(refusal); });
          } else if (!self.expired()) {
            stored();
          } else {
            drop_soon(*call, id);
          }
        },
        Fleet::Attendance::by_request);
  }

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] ProgramCalls& calls() { return calls_.value(); }

 private:
  [[nodiscard]] Fleet& fleet() const { return call_->backend.fleet; }

  // For a client that has left while its session was being stored.
  static void drop_soon(ApiCall& call, const std::string& id) {
    auto timer = std::make_shared<Handle>();
    *timer = call.backend.host.loop.after(0, [&fleet = call.backend.fleet, id, timer] {
      fleet.drop(id);
      *timer = nullptr;
    });
  }

  void hold() {
    is_holding_ = true;
    programs_->sessions.insert(id_);
    watching_ = fleet().watch(id_, {.on_stop = std::bind_front(&ProgramStream::end, this)});
    attending_ =
        call_->backend.client_tools.attend(id_, "", [this](const char* kind, const Json& order) {
          if (calls_) {
            calls_->take_order(from_json<CallStanding>(kind), order);
          }
        });
  }

  bool greet() {
    return fleet().tell(id_, [weak = weak_from_this()](const Session& session) {
      if (const auto self = weak.lock(); self && !self->has_ended_) {
        self->start(session);
      }
      return std::vector<Event>();
    });
  }

  void start(const Session& session) {
    calls_.emplace(call_->backend.host, fleet(), id_, session);
    programs_->by_token[token_] = this;
    call_->reply.open_stream({}, [] {});
    call_->reply.write(server_event("start", Json::Object{
                                                 {"id", id_},
                                                 {"program", token_},
                                                 {"variables", object_of(session.work.variables)},
                                                 {"calls", session.usage.counters.calls},
                                             }));
  }

  void let_go() {
    if (std::exchange(is_holding_, false)) {
      programs_->sessions.erase(id_);
    }
    has_ended_ = true;
    programs_->by_token.erase(token_);
    soon_.reset();
    watching_.reset();
    attending_.reset();
    calls_.reset();
  }

  void end(const std::string& failure) {
    if (!calls_) {
      call_->reply.open_stream({}, [] {});
    }
    let_go();
    end_with_session(*call_, id_, failure);
  }

  std::shared_ptr<ApiCall> call_;  // The reply may let go of it first.
  Programs programs_;
  std::string id_;
  std::string token_ = random_name(24);
  bool is_holding_ = false;
  bool has_ended_ = false;
  std::optional<ProgramCalls> calls_;
  Handle watching_;
  Handle attending_;
  Handle soon_;
};

void open(const Programs& programs, ApiCall& call) {
  call.backend.jobs.run(call, Lane::steering, [programs, &call] {
    const auto accepted =
        std::make_shared<Accepted>(open_program(call.who, from_json<OpenRequest>(call.fields)));
    return [programs, &call, accepted] {
      call.answer([&] {
        const auto stream = std::make_shared<ProgramStream>(call, programs, accepted->id);
        stream->open(*accepted);
        call.reply.keep(stream);
      });
    };
  });
}

ProgramStream& stream_of(const Programs& programs, const ApiCall& call) {
  const auto found = programs->by_token.find(call.fields["program"].text());
  if (found == programs->by_token.end()) {
    throw HttpError(409, "that program no longer has its session: its stream has ended");
  }
  return *found->second;
}

ProgramCalls::Done answering(ApiCall& call) {
  return [&call](const std::variant<CallAnswer, std::exception_ptr>& outcome) {
    call.answer([&] {
      if (const auto* failure = std::get_if<std::exception_ptr>(&outcome)) {
        std::rethrow_exception(*failure);
      }
      call.reply.send({200, serialize(to_json(std::get<CallAnswer>(outcome)))});
    });
  };
}

struct KeyRequest {
  std::string program;
  std::string key;
  static constexpr std::array required = {"key"};
};
BOOST_DESCRIBE_STRUCT(KeyRequest, (), (program, key))

struct NextRequest : KeyRequest {
  bool block = false;
};
BOOST_DESCRIBE_STRUCT(NextRequest, (KeyRequest), (block))

struct BeginRequest : NextRequest {
  FunctionFields tool;
  Json::Object arguments;
  bool again = false;
  static constexpr std::array required = {"key", "tool"};
};
BOOST_DESCRIBE_STRUCT(BeginRequest, (NextRequest), (tool, arguments, again))

struct SleepRequest : NextRequest {
  double seconds = 0;
  static constexpr std::array required = {"key", "seconds"};
};
BOOST_DESCRIBE_STRUCT(SleepRequest, (NextRequest), (seconds))

struct WaitRequest : NextRequest {
  std::string event;
  std::optional<double> deadline;
  static constexpr std::array required = {"key", "event"};
};
BOOST_DESCRIBE_STRUCT(WaitRequest, (NextRequest), (event, deadline))

struct DelegateRequest : NextRequest, Functions {
  std::string agent;
  std::string task;
  static constexpr std::array required = {"key", "agent", "task"};
};
BOOST_DESCRIBE_STRUCT(DelegateRequest, (NextRequest, Functions), (agent, task))

// A program need not describe parameters, as no model reads them.
WantedCall wanted_by(BeginRequest request) {
  if (request.tool.parameters.empty()) {
    Json properties = Json::Object();
    for (const std::string& name : request.tool.key) {
      properties.set(name, Json::Object());
    }
    request.tool.parameters = {{"properties", std::move(properties)}};
  }
  return {request.key, tool_of(request.tool), serialize(request.arguments), {}, request.again};
}

WantedCall wanted_by(const SleepRequest& request) {
  return call_of_sleep(request.key, request.seconds);
}

WantedCall wanted_by(const WaitRequest& request) {
  return call_of_wait(request.key, request.event, request.deadline);
}

void begin_call(const Programs& programs, ApiCall& call, WantedCall wanted) {
  call.reply.keep(stream_of(programs, call)
                      .calls()
                      .begin(std::move(wanted), call.fields["block"].is_true(), answering(call)));
}

template <class Fields>
void begin(const Programs& programs, ApiCall& call) {
  begin_call(programs, call, wanted_by(from_json<Fields>(call.fields)));
}

void delegate(const Programs& programs, ApiCall& call) {
  call.backend.jobs.run(call, Lane::quick, [programs, &call, id = stream_of(programs, call).id()] {
    const auto request = from_json<DelegateRequest>(call.fields);
    const Settings settings{.agent = request.agent, .caller = caller_with(request)};
    return [programs, &call,
            wanted = call_of_agent(call.who, id, request.key, settings, request.task)] {
      call.answer([&] { begin_call(programs, call, wanted); });
    };
  });
}

void next(const Programs& programs, ApiCall& call) {
  const auto request = from_json<NextRequest>(call.fields);
  call.reply.keep(
      stream_of(programs, call).calls().next(request.key, request.block, answering(call)));
}

void drop(const Programs& programs, ApiCall& call) {
  stream_of(programs, call).calls().drop(call.fields["key"].text());
  call.reply.send({200, "{}"});
}

// The stream's last event says that the stop is durable.
void stop(const Programs& programs, ApiCall& call) {
  const auto propose = [kept = call.shared_from_this()](const Session& session) {
    std::vector<Event> events;
    kept->answer([&] {
      if (status_of(session) == Status::running) {
        events = events_to_stop(session, from_json<StopRequest>(kept->fields));
      }
      kept->reply.send({200, "{}"});
    });
    return events;
  };
  if (!call.backend.fleet.tell(stream_of(programs, call).id(), propose)) {
    call.reply.send({200, "{}"});
  }
}

}  // namespace

Routes program_routes() {
  const auto programs = std::make_shared<OpenPrograms>();
  const auto route = [&](const char* step, const char* name, const char* summary, Json request,
                         Json::Member result, void (*handle)(const Programs&, ApiCall&)) {
    const Operation operation{
        std::move(request), {std::move(result)}, std::bind_front(handle, programs)};
    return Route{
        "POST",    std::string("/v1/programs") + step,
        name,      summary,
        operation, RouteTraits{.is_open_while_stopping = *step != '\0', .keeps_responses = false}};
  };
  const Json::Member answer = gives<CallAnswer>();
  const Json::Member nothing = gives<Json::Object>();
  return {route("", "openProgram", "Hold a session whose calls the client makes itself",
                takes<OpenRequest>(), gives_events(), open),
          route("/{program}/begin", "beginCall",
                "Get the stored result of a call, an order for it, or what it waits for",
                takes<BeginRequest>(), answer, begin<BeginRequest>),
          route("/{program}/sleep", "beginSleep", "The same, for a call that sleeps",
                takes<SleepRequest>(), answer, begin<SleepRequest>),
          route("/{program}/wait", "beginWait", "The same, for a call that waits for an event",
                takes<WaitRequest>(), answer, begin<WaitRequest>),
          route("/{program}/run", "beginRun", "The same, for a task of a served agent",
                takes<DelegateRequest>(), answer, delegate),
          route("/{program}/next", "followCall", "Get the next answer about a call that is begun",
                takes<NextRequest>(), answer, next),
          route("/{program}/drop", "dropCall", "Give a call up; unless it acts, its key is free",
                takes<KeyRequest>(), nothing, drop),
          route("/{program}/stop", "stopProgram", "End the session, or leave it waiting",
                takes<StopRequest>(), nothing, stop)};
}

}  // namespace perdure
