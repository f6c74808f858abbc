#pragma once

// Gets the context ready for the next request, one recorded step at a time. These functions are
// pure: the caller records each event, and does whatever needs I/O. They throw bad input if the
// session's settings name no policy.

#include <cstddef>
#include <optional>
#include <variant>

#include "runtime/context/tally.hpp"

namespace perdure {

// Look through the folded turns for what bears on `query`.
struct Retrieve {
  std::string query;
  Seq at = 0;  // Where the excerpts go.
  std::size_t count = 0;
  std::size_t room = 0;  // In estimated tokens.
};

// Look through long-term memory for what bears on `query`.
struct Consult {
  std::string query;
  Seq at = 0;            // Where the notes go.
  std::size_t room = 0;  // In estimated tokens.
};

// The request waits for the summary that is being written.
struct AwaitSummary {};

// An Event is to be recorded, and a SummaryBegan to be acted on; then ask again. An Account means
// that the request is ready. If it cannot fit, the Event is a Stopped that names the part.
using Preparation = std::variant<Account, Event, CountTokens, Retrieve, Consult, AwaitSummary>;

// Between turns, with no call open.
[[nodiscard]] Preparation prepare_request(const Session& session);

// The first knowledge zone. It is written before any step runs, since results must not stay in it.
[[nodiscard]] Folded open_context(const Session& session);

// The fold that a completed step calls for.
[[nodiscard]] Folded prune(const Session& session);

// How many bytes of `output` the model can be shown, as one of `results` in a turn. `limit`
// takes the place of the agent's.
[[nodiscard]] std::size_t shown_bytes(const Session& session, std::string_view output,
                                      std::size_t results, std::optional<std::size_t> limit = {});

// What to learn from a provider's refusal of the last request. `window` is 0 if it states none.
[[nodiscard]] Overflowed overflow(const Session& session, std::string message, std::size_t window);

// The same for a refusal that does not give its cause. Nothing if size cannot be the cause, since a
// request as large was accepted, or if no fold could help.
[[nodiscard]] std::optional<Overflowed> suspected_overflow(const Session& session,
                                                           std::string message);

}  // namespace perdure
