#include <algorithm>
#include <random>

#include "checkpoints/journal.hpp"
#include "checkpoints/packing.hpp"
#include "runtime/operations/session_list.hpp"
#include "runtime/operations/upkeep.hpp"
#include "shelf.hpp"

namespace perdure {
namespace {

// Printable, and hardly compressible.
std::string noise(std::size_t size) {
  std::mt19937 engine(size);
  std::string text(size, ' ');
  std::ranges::generate(text, [&] { return static_cast<char>('0' + engine() % 64); });
  return text;
}

template <std::size_t... indices>
std::vector<Event> every_event(std::index_sequence<indices...>) {
  return {Event(std::in_place_index<indices>)...};
}

}  // namespace

TEST_CASE("a store grows by itself, even severalfold in one commit", "[stores]") {
  Shelf shelf(GENERATE(from_range(backends())));
  const std::string large(std::size_t{40} << 20U, 'x');
  shelf.store().commit(shelf.store().own("a"), one_event(1, large));

  shelf.open(Intent::read);

  CHECK((shelf.store().batch_holding("a", 1).bytes == large));
}

TEST_CASE("a damaged session is named with its last good point, harms no other, and can go",
          "[stores]") {
  const auto [record, good_point] = GENERATE(table<Record, std::string>({
      {Record::batch, "turn 22"},
      {Record::blob, "turn 0, event 2"},
      {Record::head, "turn 23"},
  }));
  CAPTURE(record);
  Shelf shelf(GENERATE(from_range(backends())));
  const Session before = shelf.converse("a", 3);
  REQUIRE(shelf.converse("b", 23, {Spoke{.text = noise(20'000)}}).turn == 23);
  const Session after = shelf.converse("c", 3);

  shelf.damage(record, "b");

  const std::string data = shelf.contents();
  CHECK(list_sessions(shelf.place).items().size() == 3);
  CHECK_THROWS_WITH(shelf.loaded("b"),
                    says("session b is damaged") && says("last good point is " + good_point));
  CHECK((shelf.contents() == data));

  delete_session(shelf.place, "b");
  CHECK(shelf.store().sessions("") == std::vector<std::string>{"a", "c"});
  CHECK(shelf.bytes_of("b") == 0);
  CHECK(shelf.loaded("a") == before);
  CHECK(shelf.loaded("c") == after);
}

TEST_CASE("a damaged snapshot falls back to the one before, or to the log", "[stores]") {
  const int turns = GENERATE(13, 23);
  Shelf shelf(GENERATE(from_range(backends())));
  const Session live = shelf.converse("a", turns);
  REQUIRE(read_snapshot(find_session(shelf.place, "a"), turns - 3));

  shelf.damage(Record::snapshot, "a");

  CHECK_FALSE(read_snapshot(find_session(shelf.place, "a"), turns - 3));
  CHECK(shelf.loaded("a") == live);
}

TEST_CASE("a store of a newer format is refused untouched", "[stores]") {
  Shelf shelf(GENERATE(from_range(backends())));
  shelf.store().commit(shelf.store().own("a"), one_event(1));
  shelf.set_format(999);
  const std::string data = shelf.contents();

  for (const Intent intent : {Intent::read, Intent::change, Intent::create}) {
    CHECK_THROWS_WITH(shelf.open(intent), says("has format 999") && says("upgrade"));
  }
  CHECK((shelf.contents() == data));
}

TEST_CASE("a large value is stored once, however many events and snapshots hold it", "[stores]") {
  const std::string large = noise(1'000'000);
  Shelf shelf(GENERATE(from_range(backends())));
  const Session live = shelf.converse(
      "a", 40,
      {StepsPlanned{.steps = {{.id = "fetch"}}}, StepCompleted{.id = "fetch", .result = large},
       Spoke{.text = large}, Spoke{.text = large}});

  CHECK(shelf.bytes_of("a") < compress(large).size() + 50'000);
  CHECK(shelf.loaded("a") == live);
}

TEST_CASE("every event comes back from its stored text, with its bytes and digits") {
  const std::string bytes("a\0b\xFF", 4);
  std::vector<Event> events = every_event(std::make_index_sequence<std::variant_size_v<Event>>());
  events.insert(
      events.end(),
      {CallFinished{.call = "c", .outcome = Outcome::unknown, .output = bytes, .shown = SIZE_MAX},
       Spoke{.speaker = Speaker::runtime, .text = R"({"hex": "00"} {"blob":"0"} 😀)"},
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
