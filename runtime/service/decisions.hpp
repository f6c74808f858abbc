#pragma once

// What a session needs of a person, in the one form that chat protocols have for it: a request with
// an id, to which the person says yes or no, perhaps with some words.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/views/session_view.hpp"

namespace perdure {

BOOST_DEFINE_ENUM_CLASS(DecisionKind, approval, question, doubt)

namespace update {

// One call can wait more than once, for other reasons. The id stands for the call together with
// what is asked about it, so a late yes to an approval never settles a doubt.
struct DecisionNeeded : CallView {
  DecisionKind kind = DecisionKind::approval;
  std::string id;
};
BOOST_DESCRIBE_STRUCT(DecisionNeeded, (CallView), (kind, id))

}  // namespace update

// With those of its subagents. None unless the session has stopped to wait or sleep.
[[nodiscard]] std::vector<update::DecisionNeeded> decisions_needed(const SessionView& session);

// Nothing unless this has the form of a DecisionNeeded's id.
[[nodiscard]] std::optional<DecisionKind> kind_of_decision(const std::string& id);

//             yes                                     no
// approval    it runs, with `arguments` if given      it is denied, for the reason `text`
// question    `text` is the answer                    the person declines to answer
// doubt       it happened, with the result `text`     it did not happen
struct Verdict {
  std::string session;
  std::string call;  // The id of a DecisionNeeded. That of its call stands for whatever is asked.
  bool yes = false;
  std::string text;
  std::optional<Json::Object> arguments;
  bool may_be_late = false;  // Then it is passed over if that is no longer asked.
};

// As record_decision(). It does nothing if the same was decided before, so a request can be sent
// again. Any other verdict on what is no longer asked is bad input.
void respond(const Requester& who, const Verdict& verdict);

}  // namespace perdure
