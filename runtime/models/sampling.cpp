#include "runtime/models/sampling.hpp"

#include <algorithm>

#include "runtime/models/protocol.hpp"
#include "runtime/models/wire.hpp"

namespace perdure {

Json sampling_for(const Prompt& prompt) {
  const Agent& agent = *prompt.agent;
  const Json asked = stored_object(agent.sampling);
  // A call of a caller's tool ends the run. One of the agent's own does not, so a model that always
  // had to make one could never answer.
  const bool has_called = prompt.exchanges.back().reply != nullptr;
  const bool may_force = !has_called || std::ranges::any_of(agent.tools, &Tool::from_caller);
  Json usable;
  for (const auto& [key, value] : asked.members()) {
    const bool is_about_tools = key == "tool_choice" || key == "parallel_tool_calls";
    if ((key != "max_tokens" || caller_limits_output(agent)) &&
        (key != "tool_choice" || may_force) && (!is_about_tools || !agent.tools.empty())) {
      usable.set(key, value);
    }
  }
  return usable;
}

std::optional<Agent> without_refused_sampling(const Agent& agent, const ModelFailure& failure) {
  Json::Object settings = stored_object(agent.sampling).members();
  const auto is_named = [&](const Json::Member& setting) {
    return failure.message.find(setting.key) != std::string::npos;
  };
  if (failure.kind != ModelFailure::Kind::permanent || std::erase_if(settings, is_named) == 0) {
    return std::nullopt;
  }
  Agent plainer = agent;
  plainer.sampling = serialize(settings);
  return plainer;
}

void set_given(Json& target, std::string_view to, const Json& value) {
  if (!value.is_null()) {
    target.set(to, value);
  }
}

bool caller_limits_output(const Agent& agent) {
  if (stored_object(agent.sampling)["max_tokens"].is_null()) {
    return false;
  }
  const Json extra = stored_object(agent.model.value().extra);
  return agent.model->max_output_tokens == 0 && extra["max_tokens"].is_null() &&
         extra["max_completion_tokens"].is_null();
}

Json::Array unsent_stops(const Agent& agent) {
  return !agent.model || protocol_of(*agent.model).takes_stop
             ? Json::Array()
             : stored_object(agent.sampling)["stop"].items();
}

}  // namespace perdure
