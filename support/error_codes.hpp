#pragma once

// The errors that a front end can give advice on, each with the names of its facts. The REST API
// publishes these names, so they do not change.

#include <map>
#include <string>
#include <string_view>

#include <boost/describe/enum.hpp>

#include "support/error.hpp"

namespace perdure {

// clang-format off
BOOST_DEFINE_FIXED_ENUM_CLASS(ErrorCode, int,
    none,
    forbidden,
    no_store_location,
    store_damaged,
    store_in_use,
    store_rescued,      // copy
    no_such_session,    // session
    session_damaged,    // session, root
    session_exists,     // session
    session_busy,       // session
    session_moved,      // session
    session_sent,       // session, url
    move_unfinished,    // session, url
    no_such_move,
    session_diverged,   // session
    session_untrusted,  // session
    is_subagent,        // root, operation
    another_task,       // session
    no_task,
    no_model,
    no_live_model,
    no_such_agent,
    needs_agent,        // session
    needs_functions,    // session
    agent_in_use,
    missing_variable,   // variable
    missing_workspace,  // session
    workspace_in_use,
    call_in_doubt,      // session, call
    call_mismatch,      // session, call, key
    call_changed,       // session, call
    not_waiting,        // session, call
    no_such_pin,        // session
    no_such_ref,        // session
    turn_not_held,      // session
    no_scope,
    no_embedding_model,
    embedding_failed,
    nothing_to_forget)
// clang-format on

// What one front end tells its users to do next. "{name}" stands for the fact of that name.
using Advice = std::map<ErrorCode, std::string_view>;

// Empty if there is none for this error.
[[nodiscard]] std::string advice_on(const Error& error, const Advice& advice);

// The error's message, followed by that advice.
[[nodiscard]] std::string with_advice(const Error& error, const Advice& advice);

}  // namespace perdure
