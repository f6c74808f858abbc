// Large writes: all or nothing at every moment, and in transactions that are small.

#include "checkpoints/keyed/staging.hpp"

#include <map>

#include <fmt/format.h>

#include "checkpoints/lmdb/database.hpp"
#include "scratch.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

using Contents = std::map<std::string, std::string>;

struct Crash : std::exception {};

// It calls a function after each commit.
class ObservedKeys final : public OrderedKeys {
 public:
  explicit ObservedKeys(OrderedKeys& keys) : keys_(&keys) {}

  void read(const std::function<void(const Transaction&)>& body) override { keys_->read(body); }
  void write(const std::function<void(Transaction&)>& body) override {
    keys_->write(body);
    after_write();
  }

  std::function<void()> after_write = [] {};

 private:
  OrderedKeys* keys_;
};

Contents contents_of(OrderedKeys& keys, const std::string& prefix = "n/") {
  return keys.query([&](const Transaction& transaction) {
    Contents contents;
    for (const Row& row : transaction.rows(under(prefix))) {
      contents.emplace(row.key, row.value);
    }
    return contents;
  });
}

std::size_t bytes_changed(const Contents& before, const Contents& after) {
  std::size_t bytes = 0;
  for (const auto& [key, value] : after) {
    bytes += before.contains(key) && before.at(key) == value ? 0 : value.size();
  }
  return bytes;
}

// It erases 300 rows, and replaces or adds 3 MB of others, by what the watched row says.
void large_change(Transaction& transaction) {
  transaction.watch({"n/version"});
  const std::string version = std::string(transaction.get("n/version").value_or("")) + '+';
  transaction.erase_range({"n/100", "n/400"});
  for (int number = 450; number < 750; ++number) {
    transaction.put(fmt::format("n/{}", number), version + std::string(10'000, 'x'));
  }
  transaction.put("n/version", version);
}

void small_change(Transaction& transaction) {
  transaction.put("n/version", std::string(transaction.get("n/version").value_or("")) + '-');
  transaction.put("n/399", "small");
  transaction.erase("n/749");
}

struct FilledKeys {
  FilledKeys() {
    Database::create(scratch.path());
    database.emplace(scratch.path(), true);
    database->write([](Transaction& transaction) {
      for (int number = 100; number < 500; ++number) {
        transaction.put(fmt::format("n/{}", number), "old");
      }
    });
  }

  Scratch scratch;
  std::optional<Database> database;
};

Contents after_changes(const std::vector<void (*)(Transaction&)>& changes) {
  FilledKeys filled;
  for (const auto change : changes) {
    filled.database->write(change);
  }
  return contents_of(*filled.database);
}

}  // namespace

TEST_CASE("a large write is seen whole or not at all, and no transaction of it is large") {
  const Contents before = after_changes({});
  const Contents after = after_changes({large_change});
  FilledKeys filled;
  ObservedKeys observed(*filled.database);
  StagingKeys keys(observed);
  Contents stored;
  bool is_seen = false;
  observed.after_write = [&] {
    const Contents seen = contents_of(keys);
    is_seen = is_seen || seen != before;
    CHECK((seen == (is_seen ? after : before)));
    Contents now = contents_of(observed);
    now.merge(contents_of(observed, "j/"));
    CHECK(bytes_changed(stored, now) < 700'000);
    stored = std::move(now);
  };

  keys.write_large(large_change);

  CHECK((stored == after));
}

TEST_CASE("a large write that is cut short anywhere is all or nothing, and leaves no row behind") {
  const Contents without = after_changes({small_change});
  const Contents with = after_changes({large_change, small_change});
  std::size_t made = 0;
  int writes = 1;
  for (bool has_crashed = true; has_crashed; ++writes) {
    CAPTURE(writes);
    FilledKeys filled;
    ObservedKeys observed(*filled.database);
    int left = writes;
    observed.after_write = [&] {
      if (--left == 0) {
        throw Crash();
      }
    };
    try {
      StagingKeys(observed).write_large(large_change);
      has_crashed = false;
    } catch (const Crash&) {
      has_crashed = true;
    }

    StagingKeys keys(*filled.database);
    keys.write(small_change);
    const Contents seen = contents_of(keys);
    keys.settle();

    made += seen == with ? 1 : 0;
    CHECK((seen == (made > 0 ? with : without)));
    CHECK((contents_of(*filled.database) == seen));
    CHECK(contents_of(*filled.database, "j/").empty());
  }
  CHECK(made > 3);
  CHECK(made + 3 < static_cast<std::size_t>(writes));
}

TEST_CASE("a large write starts again when a rival or a sweep comes between") {
  const bool is_swept = GENERATE(false, true);
  FilledKeys filled;
  ObservedKeys observed(*filled.database);
  StagingKeys rival(*filled.database);
  int left = 2;
  observed.after_write = [&] {
    if (--left == 0) {
      is_swept ? rival.settle() : rival.write(small_change);
    }
  };

  StagingKeys(observed).write_large(large_change);

  CHECK((contents_of(*filled.database) ==
         (is_swept ? after_changes({large_change}) : after_changes({small_change, large_change}))));
  CHECK(contents_of(*filled.database, "j/").empty());
}

}  // namespace perdure
