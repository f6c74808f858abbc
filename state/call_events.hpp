#pragma once

// The events in the life of a call.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "state/seq.hpp"
#include "state/usage.hpp"
#include "support/image.hpp"

namespace perdure {

struct StepCalled {
  static constexpr std::string_view type = "step_called";
  std::string step;
  std::string call;
  std::string arguments;
  bool operator==(const StepCalled&) const = default;
};

struct ApprovalAsked {
  static constexpr std::string_view type = "approval_asked";
  std::string call;
  std::string reason;
  bool gated = false;  // If not, only an unknown outcome holds it, and settling that lets it go.
  bool operator==(const ApprovalAsked&) const = default;
};

struct Approved {
  static constexpr std::string_view type = "approved";
  std::string call;
  Seq seen = 0;           // The last event that the person could know of.
  std::string arguments;  // If the person changed them.
  std::string key;        // As for Queued.
  bool operator==(const Approved&) const = default;
};

struct Denied {
  static constexpr std::string_view type = "denied";
  std::string call;
  std::string reason;
  std::string key;  // As for Queued.
  bool operator==(const Denied&) const = default;
};

// The result of a call to a tool that is answered from outside.
struct Answered {
  static constexpr std::string_view type = "answered";
  std::string call;
  std::string text;
  std::string key;  // As for Queued.
  bool operator==(const Answered&) const = default;
};

struct CallStarted {
  static constexpr std::string_view type = "call_started";
  std::string call;
  bool operator==(const CallStarted&) const = default;
};

// A subagent has stopped short of an answer. Its call goes on when the session is resumed.
struct CallPaused {
  static constexpr std::string_view type = "call_paused";
  std::string call;
  bool failed = false;  // Otherwise it waits for a person.
  bool at_limit = false;
  std::string reason;
  bool operator==(const CallPaused&) const = default;
};

// An attempt ended without saying whether it had acted.
struct CallLost {
  static constexpr std::string_view type = "call_lost";
  std::string call;
  std::string output;
  bool operator==(const CallLost&) const = default;
};

struct InvestigationBegan {
  static constexpr std::string_view type = "investigation_began";
  std::string call;
  bool operator==(const InvestigationBegan&) const = default;
};

// An interrupted call may run again.
struct CallCleared {
  static constexpr std::string_view type = "call_cleared";
  std::string call;
  bool may_have_happened = false;  // Then it is cleared only because repeating it is harmless.
  bool operator==(const CallCleared&) const = default;
};

enum class Outcome { succeeded, failed, unknown, not_run };

// Starts the output of a call whose outcome is unknown, by which a transcript still tells it.
inline constexpr std::string_view unknown_outcome = "Outcome unknown:";

struct CallFinished {
  static constexpr std::string_view type = "call_finished";
  std::string call;
  Outcome outcome = Outcome::succeeded;
  std::string output;         // Whole, and not necessarily UTF-8.
  std::size_t shown = 0;      // How many bytes of it the model gets.
  std::string step;           // For a step's call, which is no part of the conversation.
  std::vector<Image> images;  // Besides an output that is one itself.
  Usage usage;                // A subagent's.
  bool operator==(const CallFinished&) const = default;
};

// A person says what became of an interrupted call, or of one with an unknown outcome.
struct Settled {
  static constexpr std::string_view type = "settled";
  std::string call;
  bool happened = false;
  std::string result;
  std::string key;  // As for Queued.
  bool operator==(const Settled&) const = default;
};

}  // namespace perdure
