#pragma once

// A policy decides what stays. The packer lays that out, and folds more if it does not fit, so no
// policy can make a request invalid, too large, or short of its task or pins.

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "runtime/context/tally.hpp"

namespace perdure {

struct Situation {
  const Session& session;
  const ContextSettings& settings;
  const Tally& tally;
  std::size_t history_budget;  // The tokens that recent turns can count on.
};

// What stands in for the turns that leave. Each includes the one before it.
enum class Remnant {
  nothing,
  ledger,   // Their identifiers.
  summary,  // A model's summary, or extracts.
};

struct Selection {
  std::string mode;  // These two are for the request's account.
  std::string reason;
  std::size_t verbatim = SIZE_MAX;  // How many of the newest turns stay word for word.
  bool at_once = false;             // Older ones leave now, and not when it pays.
  Remnant remnant = Remnant::ledger;
  // Turns up to this age are shown as extracts. At 0, a turn stays until a summary has it.
  std::size_t extracted = 0;
  std::string summarize;  // Why to start a summary even though folding does not pay yet.
  bool retrieve = false;  // Fetch folded turns that bear on the current input.
  // A fold leaves extracts, and a summary is written only once they have lost enough.
  bool summary_on_need = false;
};

// Must be pure: it is asked several times for one request.
using Policy = std::function<Selection(const Situation&)>;

// Makes `name` a mode that agent files and messages can ask for. Call it before any session runs.
void register_policy(const std::string& name, Policy policy);

[[nodiscard]] std::vector<std::string> policy_names();

// Throws bad input if the settings name no policy.
[[nodiscard]] Selection select(const Situation& situation);

}  // namespace perdure
