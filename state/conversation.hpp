#pragma once

// What is said to the model, what it replies, and whose turn it is.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "state/context_values.hpp"
#include "state/usage.hpp"
#include "support/image.hpp"

namespace perdure {

enum class Speaker { user, runtime };

enum class MessageKind { instruction, data, chatter };

// How one message is to be answered, where that differs from the agent's settings.
struct Override {
  std::string preset;
  std::string mode;
  bool operator==(const Override&) const = default;
};

struct MessageAdded {
  static constexpr std::string_view type = "spoke";
  Speaker speaker = Speaker::user;
  std::string text;
  std::string settles;  // The call whose settlement this reports, if any.
  MessageKind kind = MessageKind::instruction;
  int importance = 0;    // From 0 to 100.
  std::string metadata;  // The caller's own: a JSON object, or empty.
  Override override;
  std::vector<Image> images;
  bool operator==(const MessageAdded&) const = default;
};

// A message waits until no call is open, since nothing may come between a reply and its results.
struct Queued {
  static constexpr std::string_view type = "queued";
  MessageAdded message;
  std::string key;  // If set, a hash that makes sending it again do nothing.
  bool operator==(const Queued&) const = default;
};

// A person takes back a queued message. Of equal ones, the last goes.
struct Withdrawn {
  static constexpr std::string_view type = "withdrawn";
  std::string message;  // Its queued_id().
  std::string key;      // As for Queued.
  bool operator==(const Withdrawn&) const = default;
};

// A client that sends its whole history each time has been heard up to here.
struct Exchanged {
  static constexpr std::string_view type = "exchanged";
  std::size_t messages = 0;
  std::string history;             // A hash of those messages, without calls and results.
  std::string request;             // One of that with the client's instructions and tools.
  std::string earlier;             // One of those before the newest message. Format 1 has none.
  std::vector<std::string> given;  // Calls that the client is given now, and so may make.
  // For a client that trims its history: hashes of its first message alone, and of its newest.
  std::string opening;
  std::string newest;
  std::vector<std::string> marks;  // The catalog finds the session by these, until it has others.
  std::string echo;  // A JSON object that the front end needs to word its response again, or empty.
  bool operator==(const Exchanged&) const = default;
};

// Raised whenever the same session would give another request, so that past ones can be rebuilt.
inline constexpr int request_version = 2;

struct ModelAsked {
  static constexpr std::string_view type = "model_asked";
  std::string request_hash;
  std::string role_version;
  std::string role_hash;
  Account account;
  int version = 1;  // The request_version that wrote it.
  bool operator==(const ModelAsked&) const = default;
};

struct ProposedCall {
  std::string id;  // Ours.
  std::string tool;
  std::string arguments;  // Valid or not.
  std::string model_id;   // The model's id for it. Only data.
  std::string opaque;     // As for the reply.
  std::string undecoded;  // The arguments as they arrived, if they were decoded or unwrapped.
  bool relayed = false;   // The model made it through relay_tool.
  bool operator==(const ProposedCall&) const = default;
};

// An `unclear` reply has a call in its text beside other words, and may mean to make or to show it.
enum class Finish { complete, cut_off, refused, unclear };

struct ModelReplied {
  static constexpr std::string_view type = "model_replied";
  std::string text;
  std::vector<ProposedCall> calls;
  Finish finish = Finish::complete;
  Usage usage;
  std::string origin;  // The server and model that replied.
  std::string opaque;  // A JSON object of fields, such as reasoning, that go back only to `origin`.
  Weight weight = unit_weight;  // Of the messages that this reply's request was the first to hold.
  Calibration calibration;
  std::string refusal;   // The cause that the server gave, if it refused.
  std::string thoughts;  // Reasoning that was taken out of the text. It goes back to no model.
  bool operator==(const ModelReplied&) const = default;
};

// The server charged for attempts that gave no usable reply.
struct Billed {
  static constexpr std::string_view type = "billed";
  Usage usage;
  bool operator==(const Billed&) const = default;
};

// In a session without a model, this alone makes a turn, after each finished step.
struct TurnEnded {
  static constexpr std::string_view type = "turn_ended";
  bool operator==(const TurnEnded&) const = default;
};

// Where the conversation stands.
enum class Phase {
  unanswered,  // The model has not seen the latest input.
  asking,
  calling,  // The last reply made calls.
  answered,
  empty,
  cut_off,
  refused,
  unclear,
};

enum class Notice { none, pin_added, call_edited };

// What waits to be said between turns: a message, or a notice that the loop puts into words.
struct QueuedItem {
  Notice notice = Notice::none;
  MessageAdded message;
  std::string subject;  // The pin, or the tool of the edited call.
  std::string before;   // The call's arguments as the model gave them,
  std::string after;    // and as a person approved them.
  bool operator==(const QueuedItem&) const = default;
};

[[nodiscard]] inline bool is_from_user(const QueuedItem& item) {
  return item.notice == Notice::none && item.message.speaker == Speaker::user;
}

// Empty unless it is from a user. It is a hash of the text, since a message in the inbox has no
// seq yet.
[[nodiscard]] std::string queued_id(const QueuedItem& item);

// The message that told the model of a pin, which has to leave the prompt if the pin does.
struct Announcement {
  std::string pin;
  Seq ref = 0;
  bool operator==(const Announcement&) const = default;
};

// No message is added while `in_turn`, since nothing may come between a reply and its results.
struct Conversation {
  Phase phase = Phase::unanswered;
  bool in_turn = false;  // From a reply until its calls have finished.
  std::vector<QueuedItem> queue;
  std::vector<Announcement> announcements;
  std::string task;  // The start of the first message, for telling sessions apart.
  std::string answer;
  std::optional<std::string> review;  // The objection to that answer, once it is Reviewed.
  Seq first_user_message = 0;
  Seq last_user_message = 0;
  Seq last_reply = 0;
  std::size_t calls_in_reply = 0;
  Override override;  // That of the last user message.
  Seq exchanged_at = 0;
  bool operator==(const Conversation&) const = default;
};

}  // namespace perdure
