// The checks around LMDB: they let all that is sound pass, also while threads race.

#include <future>
#include <map>

#include "checkpoints/lmdb/database.hpp"
#include "dice.hpp"
#include "shelf.hpp"
#include "support/os/lock.hpp"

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
    for (const Row& row : transaction.rows({"first", "first."})) {
      rows.emplace(row.key, row.value);
    }
    for (const Row& row : transaction.rows(under("k"))) {
      rows.emplace(row.key, row.value);
    }
  });
  return rows;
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
    database.verify([](Row) {});
    CHECK((rows_in(database) == rows));
    if (dice.percent(30)) {
      database.compact([] {});
    }
  }
}

TEST_CASE("a rewrite leaves no byte of a deleted key or value, while threads read and write") {
  Dice dice(1);
  const Scratch scratch;
  Database::create(scratch.path());
  Database database(scratch.path(), true);
  Rows rows = grow(database, dice, 20, 0);
  // They come between the other keys, and so some of them part the pages of the tree.
  const auto each_secret = [&](const std::function<void(Transaction&, const std::string&)>& act) {
    database.write([&](Transaction& transaction) {
      for (int number = 0; number < 300; ++number) {
        act(transaction, "k" + std::to_string(number) + "-secret");
      }
    });
  };
  each_secret([](Transaction& transaction, const auto& key) { transaction.put(key, "secret"); });
  each_secret([](Transaction& transaction, const auto& key) { transaction.erase(key); });
  const auto has_secret = [&] {
    return read_file(lmdb::data_file_in(scratch.path()), SIZE_MAX / 2).find("secret") !=
           std::string::npos;
  };
  REQUIRE(has_secret());

  auto writing = std::async(std::launch::async, [&] { return grow(database, dice, 40, 10, rows); });
  auto reading = std::async(std::launch::async, [&] {
    for (int round = 0; round < 20; ++round) {
      database.verify([](Row) {});
    }
  });
  for (int round = 0; round < 5; ++round) {
    database.compact([] {});
  }
  reading.get();
  rows = writing.get();

  CHECK_FALSE(has_secret());
  CHECK((rows_in(database) == rows));
}

TEST_CASE("a twin that a power failure has undone is no damage to the commit that gets its id") {
  const Scratch scratch;
  Database::create(scratch.path());
  Database database(scratch.path(), true);
  database.write([](Transaction& transaction) { transaction.put("first", ""); });
  const lmdb::WitnessFile file(scratch.path(), true);
  lmdb::Witness of_twin = file.read();
  ++of_twin.transaction;
  file.write(of_twin);
  const std::string large(100'000, 'x');

  database.write_twice([&](Transaction& transaction) { transaction.put("k", large); });

  CHECK((rows_in(database) == Rows{{"first", ""}, {"k", large}}));
}

TEST_CASE("a read does not wait for a write, and does not see it") {
  const Scratch scratch;
  Database::create(scratch.path());
  Database database(scratch.path(), true);
  const auto value = [&] {
    return database.query([](const Transaction& read) { return std::string(*read.get("key")); });
  };
  database.write([](Transaction& transaction) { transaction.put("key", "old"); });

  database.write([&](Transaction& transaction) {
    transaction.put("key", "new");
    CHECK(std::async(std::launch::async, value).get() == "old");
  });

  CHECK(value() == "new");
}

TEST_CASE("a store is not upgraded while an older version has it open") {
  const Scratch scratch;
  Database::create(scratch.path());
  {
    const lmdb::File file = lmdb::open_file(scratch.path(), 0);
    const std::string directory = scratch.path();
    std::atomic<std::size_t> resident = 0;
    lmdb::CheckedTransaction transaction(file, 0, directory, resident);
    put_checked(transaction, "format", "1");
    transaction.commit();
  }
  Descriptor older = shared_lock(lock_file_of(scratch.path()), "store");

  CHECK(open_lmdb_store(scratch.path(), Access::read)->sessions("").empty());
  CHECK_THROWS_WITH(open_lmdb_store(scratch.path(), Access::write), says("has to be upgraded"));

  older = {};
  CHECK(open_lmdb_store(scratch.path(), Access::write)->write_index({{"l/", ""}}, {}));
  CHECK(Database(scratch.path(), false).query([](const Transaction& transaction) {
    return get_checked(transaction, "format") == "2";
  }));
}

TEST_CASE("a row that has vanished without a trace is damage, wherever it guards an effect") {
  const std::string key = GENERATE("l/paid", "i/l/paid", "h/a");
  CAPTURE(key);
  const Scratch scratch;
  Commit commit = one_event(1);
  commit.index = {{"l/paid", "yes"}};
  {
    const std::unique_ptr<Store> store = open_lmdb_store(scratch.path(), Access::write);
    store->commit(store->own("a"), commit);
  }

  Database(scratch.path(), true).write([&](Transaction& transaction) { transaction.erase(key); });

  const std::unique_ptr<Store> store = open_lmdb_store(scratch.path(), Access::write);
  if (key == "h/a") {
    CHECK_THROWS_WITH(store->head("a"), says("missing"));
    CHECK_THROWS_WITH(store->commit(store->own("a"), commit), says("missing"));
    CHECK(store->leftovers().empty());
  } else {
    CHECK_THROWS_WITH(store->read_index({{"l/", "l0"}}), says("damaged"));
  }
}

}  // namespace perdure
