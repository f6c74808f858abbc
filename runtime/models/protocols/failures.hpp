#pragma once

// Decides what a server means by an error, and by the way in which it ends a reply. The functions
// are pure. What follows from each kind of failure is decided in runtime/loop.

#include <string>
#include <string_view>

#include "runtime/models/protocols/outcome.hpp"
#include "state/definition/model_settings.hpp"

namespace perdure {

// From an error's status and body. A status of 200 stands for an error inside a reply.
[[nodiscard]] ModelFailure classify_failure(int status, std::string_view body);

// Corrects a failure by what is known of the model, and of the request that was sent to it.
void weigh_failure(ModelFailure& failure, int status, const ModelSettings& model,
                   std::string_view request);

// Judges a reply by its finish reason, in the words of any protocol. Only a reason that is known to
// be good makes it complete, and an unknown one makes it a failure. `detail` is what else the
// server says about a refusal.
[[nodiscard]] ModelOutcome with_ending(ModelOutcome outcome, const std::string& reason,
                                       const std::string& detail = {});

// A failure that has cost what the server reported before it.
[[nodiscard]] ModelFailure with_usage(ModelFailure failure, const Usage& usage);

}  // namespace perdure
