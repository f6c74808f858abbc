#pragma once

// Puts a model through what a long session asks of it, by running a real session: one of its own,
// in a temporary store, with one harmless tool. It blocks, and sends about ten small requests.

#include <optional>
#include <vector>

#include "runtime/service/agent_check.hpp"
#include "state/definition/model_settings.hpp"

namespace perdure {

// One finding each for a tool call, a parallel call and a fold. Throws if a signal ends it.
[[nodiscard]] std::vector<CheckFinding> try_model(
    const ModelSettings& model, const std::optional<ModelSettings>& summary_model);

}  // namespace perdure
