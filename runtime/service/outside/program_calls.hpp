#pragma once

// Answers a program's requests about its calls, while a Fleet runs its session. The Driver takes
// each call along the usual path, and this tells the program what it has to do for that.
//
// It is for the loop's thread. It keeps only the keys that are open; the store has the rest.

#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "checkpoints/call_keys.hpp"
#include "runtime/host/fleet.hpp"
#include "runtime/service/outside/proposals.hpp"

namespace perdure {

// The first four are final. The next three are orders, whose results go to their tickets.
BOOST_DEFINE_ENUM_CLASS(CallStanding, succeeded, failed, not_run, dropped, run, check, review,
                        waiting, in_doubt)

struct CallAnswer {
  CallStanding state = CallStanding::waiting;
  std::string call;
  Omittable<std::string> output;
  Omittable<std::string> reason;  // Why it waits, or is in doubt.
  Omittable<Json::Object> order;
};
BOOST_DESCRIBE_STRUCT(CallAnswer, (), (state, call, output, reason, order))

class ProgramCalls {
 public:
  using Done = std::function<void(const std::variant<CallAnswer, std::exception_ptr>&)>;

  // The host and the fleet outlive this. Dropping it fails the requests that still wait.
  ProgramCalls(Host& host, Fleet& fleet, std::string id, const Session& session);
  ProgramCalls(const ProgramCalls&) = delete;
  ProgramCalls& operator=(const ProgramCalls&) = delete;
  ~ProgramCalls();

  // `done` is called once, now or later, unless the handle is dropped: with a result that is
  // durable, or an order, or unless `wait` with what the call waits for. Each order is given once.
  // A key has one request at a time, so an earlier one fails.
  [[nodiscard]] Handle begin(WantedCall wanted, bool wait, Done done);

  // The same, for a key that has been begun.
  [[nodiscard]] Handle next(const std::string& name, bool wait, Done done);

  void drop(const std::string& name);

  // An order of the bridge, for a function of the session or of a subagent.
  void take_order(CallStanding kind, const Json& order);

 private:
  struct Request {
    bool wait = false;
    Done done;
  };

  struct Key {
    std::string name;
    std::optional<WantedCall> wanted;  // Nothing if only a stored result is looked for.
    KeyedCall record;
    std::weak_ptr<Request> request;
    std::deque<CallAnswer> orders;
    std::optional<CallAnswer> hold;
    CallState state = CallState::proposed;
    bool lacks_program = false;
    bool is_dropped = false;
    Handle job;
  };
  using KeyPtr = std::shared_ptr<Key>;

  [[nodiscard]] Handle await(const KeyPtr& key, bool wait, Done done);
  void look_up(const KeyPtr& key);
  void take_record(const KeyPtr& key, std::optional<KeyedCall> found);
  [[nodiscard]] std::vector<Event> join(const KeyPtr& key, const Session& session);
  void tell(const KeyPtr& key,
            std::function<std::vector<Event>(const KeyPtr&, const Session&)> proposal);
  [[nodiscard]] KeyPtr taker_of(const Json& order) const;
  void take_entry(const Session& session, const Entry& entry);
  void refresh(const KeyPtr& key, const Session& session);
  void answer(const KeyPtr& key);
  void close(const KeyPtr& key, const std::variant<CallAnswer, std::exception_ptr>& outcome);

  Host* host_;
  Fleet* fleet_;
  std::string id_;
  std::string family_;
  std::map<std::string, KeyPtr> keys_;
  std::map<std::string, KeyPtr> by_call_;
  Handle watching_;
};

}  // namespace perdure
