#include "support/os/lock.hpp"

#include <filesystem>
#include <string>
#include <vector>

#include "scratch.hpp"
#include "testing.hpp"

namespace perdure {

TEST_CASE("each sharded lock has one holder, whichever others share its file") {
  const Scratch scratch;
  const std::string file = scratch.path() / "locks";
  CHECK_FALSE(has_sharded_lock(file, "0"));
  CHECK(std::filesystem::is_empty(scratch.path()));

  std::vector<Descriptor> held(100);
  for (std::size_t i = 0; i < held.size(); ++i) {
    held[i] = try_sharded_lock(file, std::to_string(i));
    REQUIRE(held[i]);
  }
  held[7] = {};

  for (std::size_t i = 0; i < held.size(); ++i) {
    CHECK(has_sharded_lock(file, std::to_string(i)) == (i != 7));
    CHECK(static_cast<bool>(try_sharded_lock(file, std::to_string(i))) == (i == 7));
  }
}

TEST_CASE("a sharded lock is not free while an older version holds it in the one file") {
  const Scratch scratch;
  const std::string file = scratch.path() / "locks";
  Descriptor older = try_exclusive_lock(file, "call");

  CHECK(has_sharded_lock(file, "call"));
  CHECK_FALSE(static_cast<bool>(try_sharded_lock(file, "call")));
  CHECK(static_cast<bool>(try_sharded_lock(file, "another call")));
  older = {};
  CHECK(static_cast<bool>(try_sharded_lock(file, "call")));
}

}  // namespace perdure
