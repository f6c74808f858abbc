#pragma once

// The life of a call: when it may start, and what each way of ending means.

#include <cstddef>
#include <string>
#include <vector>

#include "runtime/loop/decide.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

inline constexpr std::ptrdiff_t max_parallel_calls = 16;

[[nodiscard]] bool is_running(const Call& call);

// Whether it can go no further until its program asks for it again.
[[nodiscard]] bool lacks_program(const Session& session, const Call& call);

// Calls that wait are looked at again only before the session would stop, as there can be many.
enum class Consider { proposed, waiting };

// Moves the first open call that can move.
[[nodiscard]] Decision advance_calls(const Session& session, const Ledger& ledger, Consider which);

// For a call whose start is durable, just before it begins. Two sessions of a family may have found
// the ledger clear at the same instant; by now, at least one of them sees the other.
[[nodiscard]] std::optional<CallWithdrawn> withdrawal(const Session& session, const Ledger& ledger,
                                                      const Call& call);

[[nodiscard]] CheckEnded event_after(const CheckEarlierCall& check, Finding finding);

// Why the tool cannot take these arguments.
[[nodiscard]] Refusal check_arguments(const Tool& tool, const std::string& arguments);

// The call's result, and the completion of its step, which must be committed with it.
[[nodiscard]] std::vector<Event> finish(const Session& session, const Call& call, Outcome outcome,
                                        std::string output);

[[nodiscard]] std::vector<Event> events_after(const Session& session, const Call& call,
                                              ToolResult result);
[[nodiscard]] std::vector<Event> events_after(const Session& session, const Call& call,
                                              Finding finding);

}  // namespace perdure
