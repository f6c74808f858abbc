#pragma once

// What a running session tells those who follow it, whatever events its log uses. Updates come on
// the thread of the host's loop, and all but text only once they are durable.

#include <functional>
#include <map>
#include <string>
#include <variant>

#include "runtime/host/fleet.hpp"
#include "runtime/service/views/session_view.hpp"

namespace perdure {

BOOST_DEFINE_ENUM_CLASS(CallOutcome, succeeded, failed, unknown, not_run)

namespace update {

// The run has begun. A StepChange follows for each step of its plan.
struct Start {
  std::string workspace;
};

// The next words of the model's reply. One that was not streamed comes in one piece.
struct Text {
  std::string text;
};

// The reply's text so far is void, as its stream broke and the model began again. This replaces it.
struct TextReset {
  std::string text;
};

struct ReplyEnd {};

struct CallStart {
  std::string call;
  std::string tool;
  std::string arguments;
  bool is_check = false;  // The call was interrupted, and this finds out what became of it.
  std::string subagent;   // The name of the one that makes it, if any.
};

// What a function says of its call while that runs. It is not stored.
struct CallProgress {
  std::string call;
  std::string text;
};

struct CallEnd {
  std::string call;
  std::string tool;  // Empty for a call that never started.
  CallOutcome outcome = CallOutcome::succeeded;
  std::string output;
};

struct DecisionNeeded : CallView {};

struct StepChange : StepView {};

struct ModelChange {
  std::string model;
  std::string reason;
};

// The last update of a subscription. `failure` is empty unless the store or this machine ended it.
struct Stop {
  std::string failure;
};

BOOST_DESCRIBE_STRUCT(Text, (), (text))
BOOST_DESCRIBE_STRUCT(TextReset, (), (text))
BOOST_DESCRIBE_STRUCT(CallStart, (), (call, tool, arguments, is_check))
BOOST_DESCRIBE_STRUCT(CallEnd, (), (call, tool, outcome, output))
BOOST_DESCRIBE_STRUCT(CallProgress, (), (call, text))
BOOST_DESCRIBE_STRUCT(DecisionNeeded, (CallView), ())

}  // namespace update

using Update =
    std::variant<update::Start, update::Text, update::TextReset, update::ReplyEnd,
                 update::CallStart, update::CallProgress, update::CallEnd, update::DecisionNeeded,
                 update::StepChange, update::ModelChange, update::Stop>;
using OnUpdate = std::function<void(const Update&)>;

// An entry is reported once it is durable, and by then the session may be past the end of a call
// whose start this is. So each call is also noted as it is proposed.
class ProposedCalls {
 public:
  void note(const Session& session, const Event& event);

  // It has only its id if it was proposed in an earlier run, and has ended already.
  [[nodiscard]] update::CallStart start_of(const Session& session, const std::string& id) const;

 private:
  std::map<std::string, update::CallStart> open_;
};

// For a run that the caller starts itself. There is no Stop, as the caller sees the run end.
[[nodiscard]] Observer subscribe(OnUpdate on_update);

// For a session of a fleet. Only the Stop comes if another process runs it.
[[nodiscard]] Handle subscribe(Fleet& fleet, const std::string& id, const OnUpdate& on_update);

}  // namespace perdure
