#pragma once

// One request to the API, from its route to its response. Everything here is for the loop's thread,
// but for the work that is given to Jobs.

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "runtime/host/fleet.hpp"
#include "runtime/server/http/errors.hpp"
#include "runtime/server/rest/client_tool_bridge.hpp"
#include "runtime/server/telemetry/metrics.hpp"
#include "runtime/service/steering.hpp"

namespace perdure {

class Jobs;
class KeptResponses;
class Router;
class Workers;

// The parts of the server that handlers use. They outlive every call.
struct Backend {
  const OpenStore& storage;
  Host& host;
  Fleet& fleet;
  const Router& router;
  Jobs& jobs;
  ClientToolBridge& client_tools;
  Workers& workers;
  Metrics& metrics;
  KeptResponses& kept;
};

// It can outlive its client, so code that runs later than the handler reaches `reply` only through
// answer(), or from a callback whose handle the reply keeps.
struct ApiCall : std::enable_shared_from_this<ApiCall> {
  ApiCall(Backend& parts, Request received, Reply& way_back);

  // Does nothing if the client has left. What `respond` throws is sent as the error.
  void answer(const std::function<void()>& respond);

  Backend& backend;
  Request request;
  Reply& reply;
  Requester who;  // Its `progress` throws once the client has left.
  Json fields;    // Of the path, the query, the headers and the body. They fit the route's schemas.
  Milliseconds expires_at = INT64_MAX;  // When its token does.
  std::atomic<bool> has_left = false;
};

// An error's message as a client may see it. No client is told where the store is, and a user is
// not told why the server failed.
[[nodiscard]] std::string as_told(const Requester& who, int status, const std::string& message);

// As current_error(), with such a message.
[[nodiscard]] Response current_error_for(const Requester& who);

// The user that a request's fields name, in Perdure's way or in OpenAI's. Empty for none.
[[nodiscard]] std::string user_named(const Json& fields);

enum class Lane {
  quick,
  steering,  // It may own a session, so those of one session take turns.
  lengthy,   // It may take minutes, so only a few run at once.
};

// Does the calls' blocking work on the host's pool. Dropping it waits for the work that has begun.
class Jobs {
 public:
  using Then = std::function<void()>;

  Jobs(Host& host, Fleet& fleet) : host_(&host), fleet_(&fleet) {}

  // What `work` returns is called on the loop, even if the client has left by then, so that a
  // session is never left half started. The client is sent what either of them throws.
  void run(ApiCall& call, Lane lane, std::function<Then()> work);

  // Whether a job is left that is worth waiting for as the server stops.
  [[nodiscard]] bool has_short_work() const { return std::ssize(lines_) > lengthy_; }

 private:
  struct Job {
    std::shared_ptr<ApiCall> call;
    Lane lane;
    std::function<Then()> work;
    std::string session;  // The root that it is about, if that is known.
    Handle pending;
  };

  void begin_next(const std::string& line);
  void start(const std::string& line);

  Host* host_;
  Fleet* fleet_;
  std::map<std::string, std::deque<Job>> lines_;  // The first job of each is under way.
  std::size_t begun_ = 0;
  int lengthy_ = 0;
};

// Sends the response that `make` gives on the pool.
void respond_from_pool(ApiCall& call, Lane lane, std::function<Response()> make);

// Has the fleet take over what the service has accepted, and then calls `done` unless the client
// has left. If the fleet refuses the session, the client is sent that error instead.
void hand_to_fleet(ApiCall& call, Accepted& accepted, const std::function<void()>& done,
                   Fleet::Attendance attendance = Fleet::Attendance::by_worker);

// Throws unless the session has no functions, or has a worker's.
void require_program(const Requester& who, const Accepted& accepted);

// The same, and sends the session: with `wait`, once it has stopped.
void steer(ApiCall& call, std::function<Accepted()> operation);

// The request type of a route that steers.
template <class Steering>
struct Awaitable : Steering {
  bool wait = false;
  BOOST_DESCRIBE_CLASS(Awaitable, (Steering), (wait), (), ())
};

}  // namespace perdure
