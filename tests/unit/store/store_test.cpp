#include <algorithm>
#include <random>

#include "checkpoints/journal.hpp"
#include "checkpoints/packing.hpp"
#include "runtime/service/upkeep/upkeep.hpp"
#include "runtime/service/views/listing.hpp"
#include "runtime/service/views/session_view.hpp"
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
  REQUIRE(shelf.converse("b", 23, {MessageAdded{.text = noise(20'000)}}).turn == 23);
  const Session after = shelf.converse("c", 3);

  shelf.damage(record, "b");

  const std::string data = shelf.contents();
  CHECK(list_sessions({shelf.storage}, {}).data.size() == 3);
  CHECK_THROWS_WITH(shelf.loaded("b"),
                    says("session b is damaged") && says("last good point is " + good_point));
  CHECK((shelf.contents() == data));

  delete_session({shelf.storage}, {"b"});
  CHECK(shelf.store().sessions("") == std::vector<std::string>{"a", "c"});
  CHECK(shelf.bytes_of("b") == 0);
  CHECK(shelf.loaded("a") == before);
  CHECK(shelf.loaded("c") == after);
}

TEST_CASE("a damaged snapshot falls back to the one before, or to the log", "[stores]") {
  const int turns = GENERATE(13, 23);
  Shelf shelf(GENERATE(from_range(backends())));
  const Session live = shelf.converse("a", turns);
  REQUIRE(read_snapshot(find_session(shelf.storage, "a"), turns - 3));

  shelf.damage(Record::snapshot, "a");

  CHECK_FALSE(read_snapshot(find_session(shelf.storage, "a"), turns - 3));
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
       MessageAdded{.text = large}, MessageAdded{.text = large}});

  CHECK(shelf.bytes_of("a") < compress(large).size() + 50'000);
  CHECK(shelf.loaded("a") == live);
}

}  // namespace perdure
