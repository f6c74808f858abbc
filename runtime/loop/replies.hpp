#pragma once

// What a model's reply, or its failure, adds to a session, and whether a final answer will do. The
// functions are pure.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/models/model.hpp"
#include "state/session.hpp"
#include "support/json.hpp"

namespace perdure {

// What the outcome of the session's request comes to. A reply gets our call ids, and loses secrets.
[[nodiscard]] std::vector<Event> events_after(const Session& session, ModelOutcome outcome,
                                              const Secrets& secrets);

// What the next request cannot carry: images for a model that takes none, and reasoning that is
// signed together with a prefix which has changed.
[[nodiscard]] std::optional<Withheld> due_to_withhold(const Session& session);

// What the server said when it refused the last reply. It may be empty.
[[nodiscard]] std::string cause_of_refusal(const Session& session);

// A final answer that has to follow a JSON Schema. The role says so and the loop checks it, which
// works with every provider, and beside tools. A provider that can is also asked to enforce it.

[[nodiscard]] bool has_answer_schema(const Agent& agent);

// For the end of the role. Empty without a schema.
[[nodiscard]] std::string answer_instructions(const Agent& agent);

// Trimmed, and without a code fence around it.
[[nodiscard]] std::string_view without_fence(std::string_view answer);

// The session's answer; under a schema, without a code fence around it.
[[nodiscard]] std::string final_answer(const Session& session);

// That, or for an agent without a model the result of its last step. Null if there is none yet.
[[nodiscard]] Json answer_of(const Session& session);

[[nodiscard]] Refusal check_answer(const Session& session);

}  // namespace perdure
