// What only a store that several machines share has to do.

#include <future>

#include <poll.h>
#include <sys/eventfd.h>

#include "checkpoints/family.hpp"
#include "checkpoints/postgres/store.hpp"
#include "shelf.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

using Ids = std::vector<std::string>;

// Another machine, as it has a lock file of its own.
struct Peer {
  explicit Peer(const Shelf& shelf)
      : store(open_postgres_store(shelf.location(), scratch.path() / "owners.lock", {})) {}

  Store* operator->() const { return store.get(); }

  Scratch scratch;
  std::unique_ptr<Store> store;
};

Commit task(const std::string& agent, bool runnable = true, Seq seq = 1) {
  Commit commit = one_event(seq);
  commit.agent = agent;
  commit.runnable = runnable;
  return commit;
}

Ids ids_of(const std::vector<Ownership>& owners) {
  Ids ids;
  for (const Ownership& owner : owners) {
    ids.push_back(owner.session);
  }
  return ids;
}

bool becomes_ready(int descriptor) {
  pollfd watched{.fd = descriptor, .events = POLLIN};
  eventfd_t count = 0;
  return poll(&watched, 1, 120'000) == 1 && eventfd_read(descriptor, &count) == 0;
}

}  // namespace

TEST_CASE("workers claim their agents' runnable sessions, oldest first, each once", "[stores]") {
  if (!has_postgres()) {
    return;
  }
  const Shelf shelf(Backend::postgres);
  Store& store = shelf.store();
  const std::string odd_name = std::string(5000, 'y') + '\0';
  store.commit(store.own("z"), task("x"));
  store.commit(store.own("idle"), task("x", false));
  store.commit(store.own("foreign"), task("other"));
  store.commit(store.own("untrusted"), task(""));
  store.commit(store.own("m"), task(odd_name));
  store.commit(store.own("spared"), task("x"));
  store.commit(store.own("a"), task("x"));
  const Ownership held = store.own("held");
  store.commit(held, task("x"));
  const Peer one(shelf);
  const Peer two(shelf);

  const std::vector<Ownership> first = one->claim({"x", odd_name, ""}, {}, 2);
  const std::vector<Ownership> second = two->claim({"x", odd_name, ""}, {"spared"}, 9);

  CHECK(ids_of(first) == Ids{"z", "m"});
  CHECK(ids_of(second) == Ids{"a"});
  CHECK((first[0].contested_at == 0 && first[0].takeovers == 0));
}

TEST_CASE("a letter wakes workers, and has a worker look at the family once", "[stores]") {
  if (!has_postgres()) {
    return;
  }
  const Shelf shelf(Backend::postgres);
  Store& store = shelf.store();
  store.commit(store.own("a"), task("x", false));
  store.commit(own_descendant(store, "a:1"), one_event(1));
  const Peer worker(shelf);
  REQUIRE(becomes_ready(worker->work_ready_fd()));  // It has begun to listen.

  REQUIRE(store.post("a:1", {1, "approved"}));
  static_cast<void>(store.own("a"));  // As an export does.

  CHECK(becomes_ready(worker->work_ready_fd()));
  worker->commit(worker->claim({"x"}, {}, 9).at(0), task("x", false, 2));
  CHECK(worker->claim({"x"}, {}, 9).empty());
}

TEST_CASE("an owner hears of another machine's letter without committing", "[stores]") {
  if (!has_postgres()) {
    return;
  }
  const Shelf shelf(Backend::postgres);
  const Peer worker(shelf);
  const Ownership owner = worker->own("a");
  worker->commit(owner, one_event(1));
  REQUIRE(becomes_ready(worker->work_ready_fd()));
  REQUIRE(worker->inbox(owner).empty());

  REQUIRE(shelf.store().post("a", {1, "cancel"}));

  REQUIRE(becomes_ready(worker->work_ready_fd()));
  CHECK(worker->inbox(owner).size() == 1);
}

TEST_CASE("a holder whose lease ran out is fenced, and its session is contested", "[stores]") {
  if (!has_postgres()) {
    return;
  }
  const Shelf shelf(Backend::postgres);
  Store& store = shelf.store();
  store.commit(store.own("a"), task("x", false));
  REQUIRE(store.post("a", {1, "approved"}));
  const Peer frozen(shelf);
  const Peer heir(shelf);
  const Ownership old = frozen->claim({"x"}, {}, 1).at(0);
  REQUIRE(heir->claim({"x"}, {}, 1).empty());

  shelf.sql("update holders set expires_at = now() where id = (select holder from sessions)");

  CHECK_FALSE(heir->is_owned("a"));
  CHECK(heir->claim({"x"}, {}, 1).at(0).takeovers == 1);  // For the letter that is still there.
  CHECK_THROWS_WITH(frozen->commit(old, task("x", true, 2)), says("lease"));
  CHECK_THROWS_WITH(frozen->confirm(old), says("lease"));
  CHECK_THROWS_WITH(frozen->inbox(old), says("lease"));
  CHECK_THROWS_WITH(frozen->remove(old), says("lease"));
  const Ownership later = heir->own("a");
  CHECK((later.takeovers == 1 && later.contested_at > 0));
  CHECK(heir->head("a")->seq == 1);
}

TEST_CASE("a process that creates nothing leaves nothing in the database", "[stores]") {
  if (!has_postgres()) {
    return;
  }
  const Shelf shelf(Backend::postgres);
  const std::string empty = shelf.contents();

  CHECK(Peer(shelf)->own("a").session == "a");

  CHECK(shelf.contents() == empty);
}

TEST_CASE("processes that start together make one schema", "[stores]") {
  if (!has_postgres()) {
    return;
  }
  const Shelf shelf(Backend::postgres);
  shelf.sql("drop schema perdure cascade");
  std::vector<std::future<bool>> opened(6);
  for (std::future<bool>& one : opened) {
    one = std::async(std::launch::async, [&] { return Peer(shelf)->sessions("").empty(); });
  }
  for (std::future<bool>& one : opened) {
    CHECK(one.get());
  }
  CHECK(shelf.sql("select version from format") == "2");
}

TEST_CASE("a blob survives while one machine adds it and another deletes it", "[stores]") {
  if (!has_postgres()) {
    return;
  }
  Shelf shelf(Backend::postgres);
  const auto churn = [&](const std::string& id) {
    const Peer peer(shelf);
    const Ownership owner = peer->own(id);
    Commit commit = one_event(1);
    commit.blobs.push_back({digest("shared"), "shared", 1});
    for (int round = 0; round < 200; ++round) {
      peer->commit(owner, commit);
      static_cast<void>(peer->blob(digest("shared")));
      peer->remove(owner);
    }
  };
  std::future<void> rival = std::async(std::launch::async, churn, "b");

  CHECK_NOTHROW(churn("a"));
  CHECK_NOTHROW(rival.get());
  CHECK(shelf.bytes_of("a") == 0);
}

}  // namespace perdure
