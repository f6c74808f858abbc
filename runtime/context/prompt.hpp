#pragma once

// The prompt as a view of a session: its layout, and the pins, plan and variables as the model
// reads them. The functions are pure. Past requests are rebuilt with them, so what they write for a
// given session must not change.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "state/session.hpp"

namespace perdure {

// One round of a conversation, in the only shape that every provider and chat template accepts:
// the user's side speaks at most once, the model replies, and each call has its result.
struct Exchange {
  std::string input;                    // Empty if the model goes on after its last results.
  const ModelReplied* reply = nullptr;  // Absent in the last exchange.
  int turn = 0;
  std::vector<const CallFinished*> results;  // In the order of the reply's calls.
  std::vector<const Image*> images;          // Those that came with the input.
  std::uint64_t checksum = 0;                // The sum of those of its messages.
  bool last_withheld = false;                // Its reply is the last whose reasoning is withheld.
};

// A request before it takes a provider's form. It points into the session that it was made from.
struct Prompt {
  const Agent* agent = nullptr;
  std::string role;
  std::vector<Exchange> exchanges;  // The first input starts with the knowledge zone.
  std::size_t lasting = 0;  // The bytes of the first input that a fold of turns leaves as they are.
  std::size_t window = 0;   // The model's, if more is known of it than its settings say.
  std::string_view answer_schema;  // For the server to enforce, if it can.
  bool asks_for_repair = false;    // The model has given an answer that broke that schema.
  int version = request_version;   // An earlier one, to rebuild a past request.
};

// The system message: the role, the overview of deferred tools, the instructions of MCP servers,
// and the workspace's AGENTS.md.
[[nodiscard]] std::string system_message(const Session& session);

// Lays out the three zones: role, knowledge, and the messages. Until the next fold, a later prompt
// only adds to this one. No call may be open.
[[nodiscard]] Prompt build_prompt(const Session& session);

// A `tagged_block` whose line `about` also says that the text is data.
[[nodiscard]] std::string data_block(std::string_view tag, std::string_view about,
                                     std::string_view text);

// The parts that are not empty, a blank line between each two.
[[nodiscard]] std::string paragraphs(std::vector<std::string> parts);

// As the prompt shows them. Empty if there are none.
[[nodiscard]] std::string describe_pins(const std::vector<Pinned>& pins);
[[nodiscard]] std::string pin_line(const Pinned& pin);  // Its part of that.

// Which effects to list: the latest `most` of those before an event.
struct EffectList {
  Seq before = UINT64_MAX;
  std::size_t most = SIZE_MAX;
};

// Empty if there is no plan, variable, made or unknown outcome to tell of. Above 2,000 tokens or
// `room`, it shows only what the ready steps need, as briefly as it must to fit.
[[nodiscard]] std::string describe_work(const Session& session, std::size_t room,
                                        EffectList effects = {});

}  // namespace perdure
