#pragma once

// What a running session tells those who follow it, whatever events its log uses. Updates come on
// the thread of the host's loop, and all but text only once they are durable.

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "runtime/host/fleet.hpp"
#include "runtime/service/decisions.hpp"

namespace perdure {

BOOST_DEFINE_ENUM_CLASS(CallOutcome, succeeded, failed, unknown, not_run)

namespace update {

// The run has begun. A StepChange follows for each step of its plan.
struct Start {
  std::string workspace;
};

// A user's message has reached the conversation.
struct Message {
  Seq seq = 0;
  std::string text;
  std::string metadata;  // Its sender's: a JSON object, or empty.
};

// The model is asked. One who joins in the middle of a reply gets this first, and all of the text.
struct ReplyStart {
  Seq seq = 0;
};

// The next words of the model's reply. One that is not streamed, or is past, comes in one piece.
struct Text {
  std::string text;
};

// This replaces the text since ReplyStart: the stream broke, the process died, or the reply has to
// be given again, as one that breaks the schema does.
struct TextReset {
  std::string text;
};

// The reply's text stands.
struct ReplyEnd {};

// A call of the reply that has just ended. It may wait, and may end without starting.
struct CallProposed {
  std::string call;
  std::string tool;
  std::string arguments;
};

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

struct StepChange : StepView {};

struct ModelChange {
  std::string model;
  std::string reason;
};

// One who follows again after this event misses nothing that has not been told.
struct Position {
  Seq seq = 0;
};

// The last update of a subscription, after a DecisionNeeded for whatever waits. It has the session,
// unless the store or this machine ended it with a failure.
struct Stop {
  std::string failure;
  std::shared_ptr<const SessionView> session;
  std::exception_ptr cause;
};

BOOST_DESCRIBE_STRUCT(Message, (), (seq, text))
BOOST_DESCRIBE_STRUCT(ReplyStart, (), (seq))
BOOST_DESCRIBE_STRUCT(ReplyEnd, (), ())
BOOST_DESCRIBE_STRUCT(CallProposed, (), (call, tool, arguments))
BOOST_DESCRIBE_STRUCT(Text, (), (text))
BOOST_DESCRIBE_STRUCT(TextReset, (), (text))
BOOST_DESCRIBE_STRUCT(CallStart, (), (call, tool, arguments, is_check))
BOOST_DESCRIBE_STRUCT(CallEnd, (), (call, tool, outcome, output))
BOOST_DESCRIBE_STRUCT(CallProgress, (), (call, text))

}  // namespace update

using Update =
    std::variant<update::Start, update::Message, update::ReplyStart, update::Text,
                 update::TextReset, update::ReplyEnd, update::CallProposed, update::CallStart,
                 update::CallProgress, update::CallEnd, update::DecisionNeeded, update::StepChange,
                 update::ModelChange, update::Position, update::Stop>;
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

// For any session of the fleet's store, until it comes to rest. See follow_log().
[[nodiscard]] Handle subscribe(Fleet& fleet, const Requester& who, const std::string& id,
                               std::optional<Seq> after, OnUpdate on_update,
                               std::function<bool()> has_room);

}  // namespace perdure
