#pragma once

// What a caller asks of each reply, such as its temperature. The session stores it under the names
// of Chat Completions, and each protocol puts it into its own. These functions are pure.

#include <optional>
#include <string_view>

#include "runtime/models/model.hpp"
#include "support/json.hpp"

namespace perdure {

// Agent::sampling, without what the agent file has fixed or this request cannot take. Fields of the
// model's `extra` go into a request last, so they prevail over the rest.
[[nodiscard]] Json sampling_for(const Prompt& prompt);

// Many clients always send a temperature, and many current models refuse one. Nothing unless the
// failure names a setting of the caller's.
[[nodiscard]] std::optional<Agent> without_refused_sampling(const Agent& agent,
                                                            const ModelFailure& failure);

// Sets `to` in `target` unless `value` is null.
void set_given(Json& target, std::string_view to, const Json& value);

// Whether the caller, and not the agent file, limits the length of a reply.
[[nodiscard]] bool caller_limits_output(const Agent& agent);

// The caller's stop sequences if the protocol has none, so that replies have to be cut afterwards.
[[nodiscard]] Json::Array unsent_stops(const Agent& agent);

}  // namespace perdure
