// An input is a text/event-stream. Its events go to the reader of each protocol.

#include <cstddef>
#include <random>
#include <set>

#include "runtime/models/protocols/chat_completions.hpp"
#include "runtime/models/protocols/pieces.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/text_calls.hpp"
#include "runtime/models/protocols/thoughts.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/hash.hpp"
#include "support/net/server_events.hpp"
#include "support/text.hpp"
#include "target.hpp"

namespace perdure {
namespace {

using Events = std::vector<std::string>;

Events check_cuts(std::string_view bytes, std::size_t limit) {
  EventStream whole(limit);
  Events events = whole.feed(bytes);

  EventStream cut(limit);
  Events gathered;
  std::minstd_rand random(checksum(bytes));
  while (!bytes.empty()) {
    const std::string_view chunk = bytes.substr(0, random() % 2 == 0 ? 1 : random() % 64);
    bytes.remove_prefix(chunk.size());
    for (std::string& data : cut.feed(chunk)) {
      PERDURE_CHECK(!data.empty() && data.size() <= limit);
      gathered.push_back(std::move(data));
    }
  }
  PERDURE_CHECK(gathered == events);
  PERDURE_CHECK(cut.last_id() == whole.last_id() && cut.retry() == whole.retry());
  return events;
}

void check_sent_again(const Events& events) {
  std::string bytes;
  for (const std::string& data : events) {
    bytes += "data: " + replace_all(data, "\n", "\rdata: ") + "\r\n\n";
  }
  PERDURE_CHECK(EventStream().feed(bytes) == events);
}

// The next request is made of a reply, so one that cannot be read back would end the session.
void check_outcome(const ModelOutcome& outcome) {
  if (const auto* failure = std::get_if<ModelFailure>(&outcome)) {
    PERDURE_CHECK(!failure->message.empty() && is_utf8(failure->message));
    return;
  }
  const auto& reply = std::get<ModelReplied>(outcome);
  const auto reads_back = [](const std::string& opaque) {
    return opaque.empty() || stored_object(opaque).is_object();
  };
  PERDURE_CHECK(is_utf8(reply.text) && reads_back(reply.opaque));
  PERDURE_CHECK(reply.calls.size() <= max_calls);
  for (const ProposedCall& call : reply.calls) {
    PERDURE_CHECK(is_utf8(call.arguments) && reads_back(call.opaque));
  }

  std::set<std::string> ids;
  static_cast<void>(pieces_for({.reply = &reply}, reply.origin, ids));
  PERDURE_CHECK(ids.size() == reply.calls.size());
}

// Returns the text that was shown on the way.
std::string check_reader(ReplyReader& reader, const Json::Array& events) {
  std::string shown;
  for (const Json& event : events) {
    shown += reader.add(event);
  }
  check_outcome(reader.finish("origin"));
  return shown;
}

}  // namespace

void fuzz(std::string_view input) {
  constexpr std::size_t small_limit = 40;
  check_cuts(input, small_limit);
  const Events events = check_cuts(input, max_event_bytes);
  check_sent_again(events);

  Json::Array parsed;
  for (const std::string& data : events) {
    std::optional<Json> event = parse_wire_json(data);
    const std::optional<Json> strict = parse_json(data);
    PERDURE_CHECK(!strict || strict == event);
    parsed.push_back(std::move(event).value_or(Json()));
  }
  check_reader(*anthropic_reader(), parsed);
  check_reader(*responses_reader(), parsed);

  ChatReply chat;
  const std::string shown = check_reader(chat, parsed);
  LiveText live;
  std::string passed_on;
  for (const char c : shown) {
    passed_on += live.add({&c, 1});
  }
  PERDURE_CHECK(shown.find(passed_on) != std::string::npos);
  ModelReplied written{.text = std::string(without_thoughts(input))};
  read_calls_in_text(written, {.model = ModelSettings(), .tools = {{.name = "pay"}}});
  PERDURE_CHECK(written.calls.size() <= max_calls);
  const ModelOutcome outcome = chat.finish("origin");
  const auto* reply = std::get_if<ModelReplied>(&outcome);
  PERDURE_CHECK(reply == nullptr || reply->text == shown);
}

}  // namespace perdure
