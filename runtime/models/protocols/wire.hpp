#pragma once

// What the protocols' requests and replies have in common: ids, names, schemas and sampling. The
// functions are pure. Past requests are rebuilt with them, so their results must not change.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/context/prompt.hpp"
#include "runtime/models/protocols/outcome.hpp"
#include "support/json.hpp"

namespace perdure {

inline constexpr std::size_t max_calls = 128;  // OpenAI refuses a history with more in one message.
[[nodiscard]] ModelFailure too_many_calls();

// Nine letters and digits: the only form that Mistral takes, and one that all others do.
[[nodiscard]] std::string wire_id(int turn, std::size_t index);

// The model may have called a tool by a name that no request may hold.
[[nodiscard]] std::string wire_name(std::string_view name);

// Never empty, which some servers refuse.
[[nodiscard]] std::string_view wire_output(const CallFinished& result);

// A tool's parameters as one object schema, since Anthropic and OpenAI refuse oneOf, anyOf and
// allOf at the top. It may allow more than the original, which calls are still checked against.
[[nodiscard]] Json object_schema(const Tool& tool);

// Whether object_schema() has anything to take out.
[[nodiscard]] bool has_alternatives(const Json& schema);

// Whether any request may follow that starts as this one does. Writing to a cache costs extra.
[[nodiscard]] bool is_worth_caching(const Prompt& prompt);

// Gives the object `request[key]` the member `name`, unless `value` is null or it has one already.
void add_within(Json& request, std::string_view key, std::string_view name, const Json& value);

// Null for empty text.
[[nodiscard]] Json stored_object(const std::string& text);
void add_members(Json& target, const Json& object);

// A count that a server reports, within sane bounds.
[[nodiscard]] std::size_t count_of(const Json& value);

// From a reply's usage, given the names of its two counts. Gemini and xAI count reasoning only in
// the total, and bill it as output.
[[nodiscard]] std::size_t billed_output(const Json& usage, std::string_view input,
                                        std::string_view output);

// What a caller asks of each reply, such as its temperature, under the names of Chat Completions.
// It is Agent::sampling, without what the agent file has fixed or this request cannot take. Fields
// of the model's `extra` go into a request last, so they prevail over the rest.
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
