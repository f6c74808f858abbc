#include "checkpoints/codec.hpp"

#include <utility>

#include "checkpoints/packing.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

template <std::size_t... indices>
std::vector<Event> every_event(std::index_sequence<indices...>) {
  return {Event(std::in_place_index<indices>)...};
}

}  // namespace

TEST_CASE("every event comes back from its stored text, with its bytes and digits") {
  const std::string bytes("a\0b\xFF", 4);
  std::vector<Event> events =
      every_event(std::make_index_sequence<std::variant_size_v<EventVariant>>());
  events.insert(
      events.end(),
      {CallFinished{.call = "c", .outcome = Outcome::unknown, .output = bytes, .shown = SIZE_MAX},
       MessageAdded{.speaker = Speaker::runtime, .text = R"({"hex": "00"} {"blob":"0"} 😀)"},
       VariablesSet{.variables = {{.name = "n", .value = "18446744073709551617"}}},
       Folded{.spans = {{}, {3, 4}}, .stand_in = StandIn(), .gathered = Gathered()},
       ModelReplied{.calls = {{}, {.arguments = R"({"a": "\ud800)"}}, .finish = Finish::cut_off},
       AgentSet{.agent = {.tools = {{.command = {.script = 0}, .effect = Effect::none}}}},
       Trusted{.calls = false}});

  for (const Event& event : events) {
    const Entry entry{.seq = UINT64_MAX, .turn = 3, .time = -1, .event = event};
    const std::string text = serialize(encode(entry));
    CAPTURE(text);
    CHECK(decode_entry(parse_stored_json(decompress(compress(text)))) == entry);
  }
}

TEST_CASE("what does not fit an event is damage, and never a default") {
  const std::string text = GENERATE(
      R"({"type": "from_the_future"})", R"({"type": "call_finished", "outcome": "perhaps"})",
      R"({"type": "call_finished", "shown": -1})", R"({"type": "spoke", "text": {"hex": "f"}})",
      R"({"type": "settled", "happened": "yes"})", "[]");
  CHECK_THROWS_WITH(decode_event(parse_stored_json(text)), says("unexpected value"));
}

}  // namespace perdure
