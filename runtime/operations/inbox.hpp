#pragma once

#include <string>

#include "runtime/operations/place.hpp"
#include "runtime/operations/starting.hpp"

namespace perdure {

// Durably records a person's decision for the session's owner, present or
// next. One that does not apply is bad input, so of two
// people who decide on one call at once, the second is told.
// A decision on a call goes to the subagent that has the call, and a cancellation to all of them.
void post_decision(const Place& place, const std::string& id, Event decision);

// If the session waits for an answer to ask_user, the message is that answer. Returns whether it
// was.
bool post_answer(const Place& place, const Input& input);

// Whether a message with the input's key was taken before, as a message or as an answer.
[[nodiscard]] bool was_sent(const Place& place, const Input& input);

// For the session's owner, present or next. It is delivered between turns.
void post_message(const Place& place, const Input& input);

// `pin` is its text, or its number as `show` lists them.
void unpin(const Place& place, const std::string& id, const std::string& pin);

// Puts a placeholder in the place of one message, reply or result in all later requests.
void exclude(const Place& place, const std::string& id, const std::string& ref);

}  // namespace perdure
