#include "shelf.hpp"

namespace perdure {
namespace {

using namespace std::string_literals;

std::vector<std::string> rows_in(Store& store, const std::vector<KeyRange>& ranges) {
  std::vector<std::string> rows;
  for (const auto& [key, value] : store.read_index(ranges)) {
    rows.push_back(std::string(key).append("=").append(value));
  }
  return rows;
}

}  // namespace

TEST_CASE("ordered keys are any bytes, and come back range by range in byte order", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));

  CHECK(shelf.store().write_index({{"l/\xFF", "high"},
                                   {"l/a", "replaced"},
                                   {"l/a\0"s, "\0"s},
                                   {"l/b", "erased"},
                                   {"l/c", std::nullopt},
                                   {"l/c", ""},
                                   {"l/a", "1"},
                                   {"l/b", std::nullopt}}));

  CHECK(rows_in(shelf.store(), {{"l/a", "l0"}}) ==
        std::vector{"l/a=1"s, "l/a\0=\0"s, "l/c="s, "l/\xFF=high"s});
  CHECK(rows_in(shelf.store(), {{"l/c", "l/\xFF"}, {"l/b", "l/c"}, {"l/a", "l/a\0"s}}) ==
        std::vector{"l/c="s, "l/a=1"s});
  CHECK(rows_in(shelf.store(), {}).empty());
}

TEST_CASE("a write of keys can depend on one being absent", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));

  CHECK(shelf.store().write_index({{"l/a", "first"}, {"l/b", ""}}, "l/b"));
  CHECK_FALSE(shelf.store().write_index({{"l/a", "second"}, {"l/c", ""}}, "l/b"));

  CHECK(rows_in(shelf.store(), {{"l/a", "l0"}}) == std::vector{"l/a=first"s, "l/b="s});
}

TEST_CASE("a commit's keys stand or fall with it, and outlast its session", "[stores]") {
  Shelf shelf(GENERATE(from_range(backends_and_memory())));
  {
    const Ownership owner = shelf.store().own("a");
    Commit commit = one_event(1);
    commit.index = {{"l/kept", "1"}};
    shelf.store().commit(owner, commit);
    commit.index = {{"l/refused", "2"}, {"l/kept", std::nullopt}};
    CHECK_THROWS_WITH(shelf.store().commit(owner, commit), says("took session a over"));
    shelf.store().remove(owner);
  }
  shelf.open(Intent::read);

  CHECK(rows_in(shelf.store(), {{"l/a", "l0"}}) == std::vector{"l/kept=1"s});
}

}  // namespace perdure
