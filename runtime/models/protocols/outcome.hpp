#pragma once

// What comes of a request to a model: a reply, or a failure and what kind it is.

#include <cstddef>
#include <string>
#include <variant>

#include "state/conversation.hpp"

namespace perdure {

struct ModelFailure {
  enum class Kind {
    permanent,
    transient,   // Trying again later may work.
    overflow,    // The request does not fit the model's window.
    exhausted,   // The account is out of money or quota.
    reasoning,   // The server does not accept the reasoning that was sent back to it.
    bad_sample,  // The server works, but this reply is of no use. Another may be.
    policy,      // The service forbids the work, so neither it nor another model is asked again.
  };
  Kind kind = Kind::permanent;
  std::string message;
  std::size_t window = 0;      // If an overflow states it.
  bool about_images = false;   // It may be the answer to an image in the request.
  Milliseconds wait = 0;       // Until a transient one is worth another try.
  bool never_reached = false;  // This process has never had a response from that server.
  bool about_schema = false;   // It may be the answer to a request for structured output.
  bool about_size = false;     // It may be an overflow, though it does not say so.
  Usage usage;                 // What the server reported for the attempt, and so bills.
};

[[nodiscard]] inline bool is_worth_retrying(const ModelFailure& failure) {
  return failure.kind == ModelFailure::Kind::transient ||
         failure.kind == ModelFailure::Kind::bad_sample;
}

// The reply's calls have no ids of ours yet.
using ModelOutcome = std::variant<ModelReplied, ModelFailure>;

}  // namespace perdure
