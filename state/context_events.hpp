#pragma once

// The events that shape the prompt.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/context_values.hpp"
#include "state/usage.hpp"

namespace perdure {

// Text that the prompt shows just before the message at `at`.
struct StandIn {
  Seq at = 0;
  std::string text;
  bool operator==(const StandIn&) const = default;
};

// The knowledge zone. It surrounds the task, so that a new summary leaves the task cached.
struct Gathered {
  std::string knowledge;  // Before the task: the pins, and at first the work context.
  std::string notes;      // After it: what stands in for folded turns, and the work context.
  Digest digest;
  bool operator==(const Gathered&) const = default;
};

struct Folded {
  static constexpr std::string_view type = "folded";
  std::string reason;
  std::vector<Span> spans;  // Their messages leave the prompt.
  bool prunes = false;      // For good, since their step is complete.
  std::optional<StandIn> stand_in;
  std::optional<Gathered> gathered;  // Takes the place of all inserts that do not last.
  // How many bytes of the notes are as they were. Nothing if the text before the task has changed.
  std::optional<std::size_t> unchanged;
  bool operator==(const Folded&) const = default;
};

// All that policies have folded comes back, for another policy or budget to choose from.
struct Unfolded {
  static constexpr std::string_view type = "unfolded";
  bool operator==(const Unfolded&) const = default;
};

struct Excluded {
  static constexpr std::string_view type = "excluded";
  Seq ref = 0;
  bool operator==(const Excluded&) const = default;
};

enum class Attachment { images, reasoning, answer_schema };

// Later requests show the messages of a span without this. The log keeps it. The answer's schema
// belongs to no message, and stays in the role.
struct Withheld {
  static constexpr std::string_view type = "withheld";
  Attachment what = Attachment::images;
  Span span;
  std::string reason;
  bool operator==(const Withheld&) const = default;
};

struct Hit {
  Seq ref = 0;
  int turn = 0;
  int score = 0;  // From 0 to 100.
  bool operator==(const Hit&) const = default;
};

struct Retrieved {
  static constexpr std::string_view type = "retrieved";
  std::vector<Hit> hits;
  std::optional<StandIn> excerpts;
  bool operator==(const Retrieved&) const = default;
};

struct SummaryBegan {
  static constexpr std::string_view type = "summary_began";
  Span span;
  int last_turn = 0;  // It ends after this turn, if the span does not end sooner.
  std::string reason;
  bool on_prefix = false;  // It is asked for at the end of the last request, which is cached.
  bool operator==(const SummaryBegan&) const = default;
};

struct Summarized {
  static constexpr std::string_view type = "summarized";
  Span span;  // As much of the one begun as a request could hold.
  int last_turn = 0;
  std::string failure;  // If set, there is no new text, and the span's extracts stay.
  std::vector<Topic> topics;
  std::string recent;
  std::string version;
  Usage usage;
  Seq seen = 0;  // These two are as in Synopsis.
  std::vector<Seq> rules;
  bool operator==(const Summarized&) const = default;
};

// The parts of a request whose text can change since the last one.
enum class Part { role, notes, fresh };

// A tokenizer has counted a part.
struct Counted {
  static constexpr std::string_view type = "counted";
  Part part = Part::role;
  Weight weight = unit_weight;
  bool operator==(const Counted&) const = default;
};

// The model's server has told the size of its window; 0 if it does not.
struct WindowLearned {
  static constexpr std::string_view type = "window_learned";
  std::size_t tokens = 0;
  bool operator==(const WindowLearned&) const = default;
};

// The provider refused the request as too large.
struct Overflowed {
  static constexpr std::string_view type = "overflowed";
  std::string message;
  std::size_t window = 0;   // If the error states one.
  std::size_t ceiling = 0;  // The size to stay under, if that window does not explain the refusal.
  bool guessed = false;     // The error does not say that size is its cause.
  bool operator==(const Overflowed&) const = default;
};

}  // namespace perdure
