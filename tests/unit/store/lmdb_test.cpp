// The guard that goes ahead of LMDB: it lets all that is sound pass, and nothing else.

#include <algorithm>
#include <fstream>
#include <map>

#include "checkpoints/lmdb/database.hpp"
#include "dice.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

using Rows = std::map<std::string, std::string>;

// Long keys make a deep tree of few rows. Some values have pages of their own.
void change_at_random(Transaction& transaction, Rows& rows, Dice& dice, std::size_t erasures) {
  for (std::size_t left = dice.below(30); left > 0; --left) {
    const std::size_t number = dice.below(300);
    const std::string key = "k" + std::to_string(number) + std::string(number % 4 * 150, '.');
    if (dice.percent(erasures)) {
      transaction.erase(key);
      rows.erase(key);
    } else {
      const std::size_t size = dice.percent(5) ? dice.below(13'000) : dice.below(200);
      rows[key] = std::string(size, static_cast<char>(dice.below(256)));
      transaction.put(key, rows[key]);
    }
  }
}

Rows grow(Database& database, Dice& dice, int commits, std::size_t erasures, Rows rows = {}) {
  for (; commits > 0; --commits) {
    database.write([&](Transaction& transaction) {
      transaction.put("first", "");  // As in a store, one row always stays.
      rows.emplace("first", "");
      change_at_random(transaction, rows, dice, erasures);
    });
  }
  return rows;
}

Rows rows_in(Database& database) {
  Rows rows;
  database.read([&](const Transaction& transaction) {
    transaction.scan("f", [&](Transaction::Row row) { rows.emplace(row.key, row.value); });
    transaction.scan("k", [&](Transaction::Row row) { rows.emplace(row.key, row.value); });
  });
  return rows;
}

bool meets_damage(const std::function<void()>& work) {
  try {
    work();
    return false;
  } catch (const Error& error) {
    CAPTURE(error.what());
    REQUIRE(error.kind() == Error::Kind::damaged);
    return true;
  }
}

// A value has a checksum of its own, a layer above. So one may differ in a byte, or in its length.
bool is_the_same_but_for_a_byte(std::string_view found, std::string_view written) {
  std::size_t differences = 0;
  for (std::size_t i = 0; i < std::min(found.size(), written.size()); ++i) {
    differences += found[i] != written[i] ? 1 : 0;
  }
  return differences <= 1;
}

// Returns how many of the rows could not be read.
std::size_t require_no_wrong_answer(Database& database, const Rows& rows) {
  return std::ranges::count_if(rows, [&](const auto& row) {
    return meets_damage([&] {
      database.read([&](const Transaction& transaction) {
        const std::optional<std::string_view> value = transaction.get(row.first);
        if (!value || !is_the_same_but_for_a_byte(*value, row.second)) {
          FAIL("wrong or absent: " << row.first);
        }
      });
    });
  });
}

}  // namespace

TEST_CASE("no tree that LMDB makes is taken for damage, as it grows, shrinks and is compacted") {
  const Seeds seeds = chosen_seeds(2);
  const int seed = GENERATE_COPY(range(seeds.first, seeds.first + seeds.count));
  CAPTURE(seed);
  Dice dice(seed);
  const Scratch scratch;
  Database::create(scratch.path());
  Database database(scratch.path(), true);
  Rows rows;

  for (const std::size_t erasures : {10, 50, 100, 100, 10, 90}) {
    rows = grow(database, dice, 40, erasures, rows);
    database.verify();
    CHECK((rows_in(database) == rows));
    if (dice.percent(30)) {
      database.compact();
    }
  }
}

TEST_CASE("after a flipped bit no row is absent or stale, and no commit destroys one") {
  const Scratch scratch;
  const std::string data = scratch.path() / "data.mdb";
  const std::string witness = scratch.path() / "witness";
  Rows rows;
  {
    Dice dice(1);
    Database::create(scratch.path());
    Database database(scratch.path(), true);
    rows = grow(database, dice, 20, 20);
  }
  const std::string sound = read_file(data, SIZE_MAX / 2);
  const std::string sound_witness = read_file(witness, SIZE_MAX / 2);
  const std::size_t page_size = lmdb::DataFile(data).page_size();

  const Seeds seeds = chosen_seeds(300);
  int noticed = 0;
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    // Headers and offsets are at the start of a page, and the nodes of a sparse one at its end.
    const std::size_t near = dice.below(dice.among<std::size_t>({32, 160, page_size}));
    const std::size_t page = dice.below(dice.percent(10) ? 2 : sound.size() / page_size);
    std::string flipped = sound;
    char& byte = flipped[(page * page_size) + (dice.percent(60) ? near : page_size - 1 - near)];
    byte = static_cast<char>(byte ^ (1U << dice.below(8)));
    std::ofstream(data, std::ios::in | std::ios::binary) << flipped;
    std::filesystem::resize_file(data, flipped.size());
    std::ofstream(witness, std::ios::binary) << (dice.percent(50) ? sound_witness : "");

    Database database(scratch.path(), true);
    const bool reported = meets_damage([&] { database.verify(); });
    const std::size_t unreadable = require_no_wrong_answer(database, rows);
    noticed += reported ? 1 : 0;
    if (!reported) {
      REQUIRE(unreadable == 0);
    }
    Rows later = rows;
    for (int commit = 0; commit < 3; ++commit) {
      const bool refused = meets_damage([&] { later = grow(database, dice, 1, 70, later); });
      REQUIRE((reported || !refused));
    }
    const std::size_t unreadable_later = require_no_wrong_answer(database, later);
    REQUIRE((unreadable > 0 || unreadable_later == 0));
  }
  CHECK((noticed > seeds.count / 10 || !seeds.has_usual));
}

}  // namespace perdure
