#pragma once

// The part of a session's history that the prompt shows.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "state/events.hpp"

namespace perdure {

// An event as the model sees it: outputs are clipped, and arguments are always a JSON object.
struct Message {
  Seq seq = 0;
  int turn = 0;
  Milliseconds time = 0;
  std::variant<MessageAdded, ModelReplied, CallFinished> body;
  std::size_t tokens = 0;      // Estimated.
  std::uint64_t checksum = 0;  // Of the body, so that a change shows without reading it.
  bool operator==(const Message&) const = default;
};

// Text that the prompt shows just before the message at `at`.
struct Insert {
  Seq at = 0;
  Seq source = 0;  // The event that holds the text.
  std::string text;
  std::vector<std::uint64_t> notes;  // A checksum of each long-term note in it.
  bool lasting = false;    // Its notes bear on the task or the latest message, so folds leave it.
  bool retrieved = false;  // It quotes folded turns.
  bool operator==(const Insert&) const = default;
};

// Why a part of the prompt has to be made again.
enum class Refresh { none, agent_changed, settings_changed, item_excluded, pin_removed };

// A snapshot has the seqs and spans. The texts, `gathered` and `messages` are read from the log.
struct Window {
  Seq gathered_at = 0;
  Gathered gathered;
  std::vector<Span> folded;   // In order, and no two adjacent.
  std::vector<Span> pruned;   // Those among them that are gone whatever the policy.
  std::vector<Seq> excluded;  // Messages that a user has had replaced by a placeholder.
  std::vector<Span> without_images;
  std::vector<Span> without_reasoning;
  bool without_answer_schema = false;  // The server does not take it as structured output.
  std::vector<Insert> inserts;         // In order.
  std::vector<Message> messages;

  Break broke = Break::role;           // Since the last request.
  Seq broke_at = 0;                    // A seq in the history, or a byte in the notes.
  Refresh unfold_due = Refresh::none;  // Why the policy has to start over from the whole history.
  Refresh gather_due = Refresh::none;  // Why the knowledge zone has to be written again.
  bool operator==(const Window&) const = default;
};

[[nodiscard]] std::optional<Message> message_of(const Window& window, const Entry& entry);

// The text of a message, with the tools and arguments of its calls.
[[nodiscard]] std::string text_of(const Message& message);

// Of all that a request may hold of it.
[[nodiscard]] std::uint64_t checksum_of(const Message& message);

// What `gaps` leaves of `whole`.
[[nodiscard]] std::vector<Span> spans_outside(const std::vector<Span>& gaps, Span whole);
void add_span(std::vector<Span>& spans, Span added);
[[nodiscard]] bool contains(const std::vector<Span>& spans, Seq seq);

void fold(Window& window, const Folded& folded, Seq seq);
void insert(Window& window, Insert added);
void withhold(Window& window, const Withheld& withheld);

[[nodiscard]] bool has_attachment(const Message& message, Attachment what);

// Brings back all that policies have folded. The messages have to be read again.
void unfold(Window& window);

// `text` as UTF-8; if that is over `limit` bytes, its head and tail and how to recall the rest.
// An image, a sound or a PDF becomes a placeholder.
[[nodiscard]] std::string clip(std::string_view text, std::size_t limit, Seq ref);

}  // namespace perdure
