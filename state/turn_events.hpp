#pragma once

// The events of a conversation: what is said to the model, and what it replies.

#include <string>
#include <string_view>
#include <vector>

#include "state/context.hpp"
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

// A client that sends its whole history each time has been heard up to here.
struct Exchanged {
  static constexpr std::string_view type = "exchanged";
  std::size_t messages = 0;
  std::string history;  // A hash of those messages,
  std::string request;  // and one of them with its instructions and tools.
  bool operator==(const Exchanged&) const = default;
};

struct ModelAsked {
  static constexpr std::string_view type = "model_asked";
  std::string request_hash;
  std::string role_version;
  std::string role_hash;
  Account account;
  bool operator==(const ModelAsked&) const = default;
};

struct ProposedCall {
  std::string id;  // Ours.
  std::string tool;
  std::string arguments;  // As they arrived, valid or not.
  std::string model_id;   // The model's id for it. Only data.
  std::string opaque;     // As for the reply.
  bool operator==(const ProposedCall&) const = default;
};

enum class Finish { complete, cut_off, refused };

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
  bool operator==(const ModelReplied&) const = default;
};

struct TurnEnded {
  static constexpr std::string_view type = "turn_ended";
  bool operator==(const TurnEnded&) const = default;
};

}  // namespace perdure
