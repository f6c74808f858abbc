#pragma once

// How large the next request is, and may be. One measure serves every trigger and the final check:
// what a provider has reported stands as reported, and only what is new is counted or estimated.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "state/session.hpp"

namespace perdure {

struct Budget {
  std::size_t window = 0;
  std::size_t limit = 0;   // No request is larger.
  std::size_t target = 0;  // Below the limit after a provider has refused a request that was.
};

// The smallest of the configured size and those that are `told`, leaving out zeros. Without any,
// it is the size that the table of models gave, or else a guess.
[[nodiscard]] std::size_t window_of(const ModelSettings& model, std::vector<std::size_t> told);

[[nodiscard]] Budget budget_of(const Session& session, const ContextSettings& settings);

// What stays or goes together: the input that led to a reply, the reply, and its results.
struct Turn {
  int number = 0;
  Span span;
  std::span<const Message> messages;
  std::size_t tokens = 0;  // Without the task and the current input, which always stay.
};

// In tokens. It points into the session that it was made from.
struct Tally {
  std::size_t role = 0;       // With the tools and the provider's own framing.
  std::size_t knowledge = 0;  // The zone, stand-ins and retrieved turns.
  std::size_t lasting = 0;    // The part of that which is long-term notes that folds leave.
  std::size_t task = 0;
  std::size_t input = 0;  // The last user message, and whatever else has no reply yet.
  std::vector<Turn> turns;
  std::size_t fresh = 0;   // The part of all this that no request has held yet.
  std::int64_t error = 0;  // What the provider has counted beyond all this. It goes with history.
};

// With `unanswered_may_go`, messages without a reply that came before the input count as a turn.
[[nodiscard]] Tally tally_of(const Session& session, bool unanswered_may_go = false);
[[nodiscard]] std::size_t tokens_in(std::span<const Turn> turns);
[[nodiscard]] std::size_t total(const Tally& tally);
[[nodiscard]] std::size_t with_error(const Tally& tally, std::size_t tokens);

// Whether the prompt holds this message under every policy.
[[nodiscard]] bool always_stays(const Session& session, Seq seq);

// The knowledge zone and the inserts, which are counted as one text.
[[nodiscard]] std::string notes_text(const Gathered& gathered, std::span<const Insert> inserts);

// Between a count of the knowledge zone's kind of text and its estimate, and back.
[[nodiscard]] std::size_t counted_notes(const Session& session, std::size_t estimate);
[[nodiscard]] std::size_t estimated_notes(const Session& session, std::size_t count);

// Text for a tokenizer.
struct CountTokens {
  Part part = Part::role;
  std::string text;
  std::size_t estimate = 0;
  std::size_t framing = 0;  // The part of the estimate that is not for the text.
};

// The first part that has changed since it was counted, if the model has a tokenizer.
[[nodiscard]] std::optional<CountTokens> uncounted_part(const Session& session);

// With the estimate in place of a count that failed.
[[nodiscard]] Counted counted(const CountTokens& wanted, std::optional<std::size_t> tokens);

// Learns from the usage in the reply to the session's last request.
void calibrate(const Session& session, ModelReplied& reply);

}  // namespace perdure
