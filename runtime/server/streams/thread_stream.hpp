#pragma once

// What the protocols of chat pages share. A reply is always followed from the message that it
// answers, and whatever the client says that it has is left out. So the first request, one that
// brings a decision and one that rejoins are served alike, by any server.

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/server/rest/routes.hpp"
#include "runtime/service/chat/thread.hpp"
#include "runtime/service/updates.hpp"

namespace perdure {

// The ids of what a client has in full.
struct ClientHoldings {
  std::set<std::string> messages;  // A user's, and the texts of the model's replies.
  std::set<std::string> calls;
  std::set<std::string> results;
};

struct ThreadEnding {
  enum class Kind {
    answered,
    asking,  // There are decisions.
    paused,  // It sleeps, or waits for an event.
    cancelled,
    failed,
    left,  // This server has let go of the session, as when it shuts down, or has lost the store.
  };
  Kind kind = Kind::failed;
  std::string reason;
  // The call of each approval has been told.
  std::vector<update::DecisionNeeded> decisions;
  std::string group;  // That of the calls which were told for those.
};

// One protocol's events. read() is called on the pool, and then the rest on the loop. A text and
// the calls that came with it have one `group`, which is the text's id.
class ThreadProtocol {
 public:
  virtual ~ThreadProtocol() = default;

  // Throws bad input. It leaves `agent`, `session` and `variables` to the caller.
  [[nodiscard]] virtual ThreadRequest read(const Json& fields, ClientHoldings& held) = 0;

  virtual void begin(const ThreadPlace& place) = 0;
  virtual void user_message(const std::string& id, const std::string& text) = 0;
  virtual void start_text(const std::string& id) = 0;
  virtual void add_text(const std::string& id, const std::string& text) = 0;
  virtual void end_text(const std::string& id) = 0;
  virtual void take_text_back(const std::string& id) = 0;  // In place of end_text().
  virtual void call(const std::string& group, const update::CallProposed& proposed) = 0;
  virtual void progress(const update::CallProgress& report) = 0;
  virtual void result(const update::CallEnd& end) = 0;
  virtual void finish(const ThreadEnding& ending) = 0;
};

// A server-sent event without a name.
void write_data(Reply& reply, const Json& data);

// What a person is shown of a decision: {question}, or {call, tool, arguments, reason}.
[[nodiscard]] Json describe_decision(const update::DecisionNeeded& needed);

// The JSON Schema of a person's response to it, and that response as a verdict. Throws bad input
// unless `id` is a decision's and the response fits.
[[nodiscard]] Json response_schema(DecisionKind kind);
[[nodiscard]] Verdict read_response(const std::string& id, const Json& response);

// The last run of user messages among `end` of a client's. `read` adds one message's content.
[[nodiscard]] std::vector<ThreadMessage> last_user_messages(
    const Json::Array& messages, std::size_t end,
    const std::function<void(const Json&, ThreadMessage&)>& read);

// For the routes of these protocols.
[[nodiscard]] RouteTraits thread_traits();

// Carries out a POST, and streams the reply. `variables` is an object or null.
void answer_in_thread(ApiCall& call, std::string session, Json variables,
                      std::shared_ptr<ThreadProtocol> protocol);

// Streams the reply at `place` to a client that has none of it.
void rejoin_thread(ApiCall& call, const std::string& session, const ThreadPlace& place,
                   std::shared_ptr<ThreadProtocol> protocol);

}  // namespace perdure
