#pragma once

// Posts what a person says or decides to a session's inbox, for its present or next owner. It is
// durable, and free of the agent's secrets, when the function returns.

#include <string>

#include "runtime/sessions/input.hpp"
#include "runtime/sessions/open_store.hpp"

namespace perdure {

// One that does not apply is bad input, so of two people who decide on one call at once, the second
// is told. A decision on a call goes to the subagent that has the call, and a cancellation to all
// of them. With a `version`, it applies only while that is its call's.
void post_decision(const OpenStore& storage, const std::string& id, const Event& decision,
                   const std::string& version = {});

// It stands for all that a person is shown of a call, and differs each time that the call waits.
[[nodiscard]] std::string version_of(const Call& call);

// The root keeps it, for itself and its subagents. One whose name and id the session has had before
// changes nothing, however long ago that was. A session that can keep no more, or will never wait
// again, refuses it as bad input.
void post_signal(const OpenStore& storage, const std::string& id, Signalled signal);

// The call that an event is about, if any.
[[nodiscard]] std::string call_in(const Event& event);

struct AddressedAnswer {
  std::string session;  // The one that asked, which may be a subagent.
  Answered event;
};

// If the session waits for an answer to ask_user, the input's message is that answer. This only
// reads.
[[nodiscard]] std::optional<AddressedAnswer> answer_in(const OpenStore& storage,
                                                       const Input& input);

// As that answer, or else to be delivered between turns.
void post_message(const OpenStore& storage, const Input& input);

// Takes a queued message back, or throws bad input if it has been delivered. A running session may
// deliver it at this very moment, so this waits until its owner has read the inbox.
void withdraw_message(const OpenStore& storage, const std::string& id, const Withdrawn& withdrawal);

// Resuming lets go of a failed undo, and of a call that lacked a login, though a person may be
// deciding on it. An owner that finds such a call among the open ones therefore commits, and reads
// the inbox again, before it starts anything. Whoever posts after that commit learns of it.
[[nodiscard]] bool goes_on_by_resuming(const Call& call);

// `pin` is its text, or its number as `show` lists them.
void unpin(const OpenStore& storage, const std::string& id, const std::string& pin,
           const std::string& key);
void replace_pin(const OpenStore& storage, const std::string& id, const std::string& pin,
                 const Pinned& replacement);

// Puts a placeholder in the place of one message, reply or result in all later requests.
void exclude(const OpenStore& storage, const std::string& id, Seq seq);

}  // namespace perdure
