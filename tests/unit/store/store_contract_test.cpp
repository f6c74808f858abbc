// What Store promises about bytes, whichever database keeps them.

#include "checkpoints/family.hpp"
#include "checkpoints/note_store.hpp"
#include "shelf.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

using Ids = std::vector<std::string>;

Blob blob_of(const std::string& bytes, Seq seq) { return {digest(bytes), bytes, seq}; }

// Its event N has a batch, a snapshot of turn N and a blob, which all say "`id` N".
void extend(Store& store, const std::string& id, Span events,
            const std::optional<Ancestry>& fork = {}) {
  const Ownership owner = store.own(id);
  for (Seq seq = events.first; seq <= events.last; ++seq) {
    const std::string text = id + " " + std::to_string(seq);
    Commit commit = one_event(seq, text);
    commit.snapshots.push_back({static_cast<int>(seq), text});
    commit.blobs.push_back(blob_of(text, seq));
    if (fork && seq == events.first) {
      commit.expected = 0;
      commit.ancestry = fork;
    }
    store.commit(owner, commit);
  }
}

// The first letter of the author of each event.
std::string authors(Store& store, const std::string& id) {
  std::string found;
  for (Seq seq = 1, last = store.head(id)->seq; seq <= last; ++seq) {
    const std::string text = store.batch_holding(id, seq).bytes;
    CHECK(store.snapshot(id, static_cast<int>(seq))->bytes == text);
    CHECK(store.blob(digest(text)) == text);
    found += text.front();
  }
  return found;
}

}  // namespace

TEST_CASE("a session has one owner, until that one lets go", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  std::optional<Ownership> owner = shelf.store().own("a");

  CHECK(shelf.store().is_owned("a"));
  CHECK_THROWS_WITH(shelf.store().own("a"), says("busy"));
  CHECK_NOTHROW(shelf.store().own("b"));

  owner.reset();
  CHECK_FALSE(shelf.store().is_owned("a"));
  CHECK_NOTHROW(shelf.store().own("a"));
}

TEST_CASE("an owner that was succeeded cannot commit, even at the right place in the log",
          "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  Ownership old = store.own("a");
  store.commit(old, one_event(1));
  old.lock.reset();
  const Ownership heir = store.own("a");
  store.commit(heir, one_event(2));

  CHECK_THROWS_WITH(store.commit(old, one_event(3)), says("took session a over"));
  CHECK_THROWS(store.commit(heir, one_event(2, "again")));

  CHECK(store.head("a")->seq == 2);
  CHECK(store.batch_holding("a", 2).bytes == "event");
}

TEST_CASE("letters are numbered without gaps, and stay until a commit drains them", "[stores]") {
  Shelf shelf(GENERATE(from_range(backends_and_memory())));
  CHECK_FALSE(shelf.store().post("a", {1, "to nobody"}));
  shelf.store().commit(shelf.store().own("a"), one_event(1));
  CHECK(shelf.store().post("a", {1, "first"}));
  CHECK_FALSE(shelf.store().post("a", {1, "rival"}));
  CHECK_FALSE(shelf.store().post("a", {3, "early"}));
  CHECK(shelf.store().post("a", {2, "second"}));

  shelf.open();
  shelf.store().commit(shelf.store().own("a"), {.expected = 1, .summary = "{}", .drained = 1});

  const Head head = shelf.store().head("a").value();
  CHECK(head.posted == 2);
  REQUIRE(head.inbox.size() == 1);
  CHECK(head.inbox[0].bytes == "second");
}

TEST_CASE("commits that are made together all happen, or none does", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  const Ownership a = store.own("a");
  const Ownership b = store.own("b");
  const Commit first = one_event(1);
  const Commit second = one_event(2);
  store.commit_all({{&b, &first}, {&a, &first}});

  CHECK_THROWS_WITH(store.commit_all({{&a, &second}, {&b, &first}}), says("took session b over"));

  CHECK(store.head("a")->seq == 1);
  CHECK_THROWS_WITH(store.batch_holding("a", 2), says("missing"));
  CHECK(store.head("b")->seq == 1);
}

TEST_CASE("a batch replaces all from its start on, and keeps any bytes", "[stores]") {
  Shelf shelf(GENERATE(from_range(backends_and_memory())));
  const std::string bytes("'\\\0\xFF", 4);
  {
    Store& store = shelf.store();
    const Ownership owner = store.own("a");
    for (Seq seq = 1; seq <= 5; ++seq) {
      store.commit(owner, one_event(seq));
    }
    Commit commit = one_event(6);
    commit.batches.push_back({{2, 3}, bytes});
    commit.batches.push_back({{4, 4}, ""});
    store.commit(owner, commit);
    CHECK(store.batch_holding("a", 2).bytes == bytes);
    CHECK_THROWS_WITH(store.batch_holding("a", 5), says("missing"));
  }
  shelf.open(Intent::read);

  Store& store = shelf.store();
  CHECK(store.head("a")->seq == 4);
  CHECK(store.batch_holding("a", 1).bytes == "event");
  CHECK(store.batch_holding("a", 2).span == Span{2, 3});
  CHECK(store.batch_holding("a", 3).bytes == bytes);
  CHECK(store.batch_holding("a", 4).bytes.empty());
  CHECK_THROWS_WITH(store.batch_holding("a", 5), says("missing"));
}

TEST_CASE("sessions are found by prefix", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  for (const char* id : {"a", "B", "a_b", "a-b"}) {
    store.commit(store.own(id), one_event(1));
  }
  store.commit(own_descendant(store, "a:1"), one_event(1));
  const Ownership unborn = store.own("ab");

  CHECK(store.sessions("") == Ids{"B", "a", "a-b", "a:1", "a_b"});
  CHECK(store.sessions("a_") == Ids{"a_b"});
  CHECK(descendants(store, "a") == Ids{"a:1"});
}

TEST_CASE("a listing replaces the one of its name, and goes with its session", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  const auto listed = [&](std::size_t limit = SIZE_MAX) {
    Ids rows;
    for (const auto& [key, value] : store.read_listings({{"c/x", "c/y"}}, limit)) {
      rows.push_back(key + value);
    }
    return rows;
  };
  const auto commit = [&](const std::string& id, Seq seq, std::vector<SessionListing> listings) {
    Commit changes = one_event(seq);
    changes.listings = std::move(listings);
    store.commit(store.own(id), changes);
  };
  commit("a", 1, {{"a", "one", {{"c/x1", "a"}, {"c/x2", "b"}}}, {"a", "two", {{"c/x3", "c"}}}});
  commit("a-b", 1, {{"a-b", "one", {{"c/x4", "d"}}}});
  commit("a", 2, {{"a", "one", {{"c/x2", "e"}}}});
  REQUIRE(store.post("a", {1, "mail"}, {{"a", "three", {{"c/x5", "f"}}}}));
  REQUIRE_FALSE(store.post("a", {1, "rival"}, {{"a", "three", {}}}));
  CHECK_FALSE(store.write_listings({{"a", "two", {}}}, "c/x4"));
  CHECK(listed() == Ids{"c/x2e", "c/x3c", "c/x4d", "c/x5f"});
  CHECK(listed(1) == Ids{"c/x2e"});

  store.remove(store.own("a"));

  CHECK(listed() == Ids{"c/x4d"});
}

TEST_CASE("blobs that are stored ahead make no session, and can be swept up", "[stores]") {
  Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  store.commit(store.own("a"), {.blobs = {blob_of("chunk", 1)}});
  static_cast<void>(store.own("b"));

  CHECK_FALSE(store.head("a"));
  CHECK(store.blob(digest("chunk")) == "chunk");
  CHECK(store.leftovers() == Ids{"a"});

  store.remove(store.own("a"));
  CHECK(store.leftovers().empty());
  CHECK_THROWS_WITH(store.blob(digest("chunk")), says("missing"));
  CHECK_THROWS_WITH(store.blob("../etc"), says("not a hash"));
}

TEST_CASE("storing a blob again mends it", "[stores]") {
  Shelf shelf(GENERATE(from_range(backends())));
  extend(shelf.store(), "a", {1, 1});
  shelf.damage(Record::blob, "a");
  REQUIRE_THROWS_WITH(shelf.store().blob(digest("a 1")), says("checksum"));

  shelf.store().commit(shelf.store().own("b"), {.blobs = {blob_of("a 1", 1)}});

  CHECK(shelf.store().blob(digest("a 1")) == "a 1");
}

TEST_CASE("forks keep what they share, in whichever order their family is deleted", "[stores]") {
  const Backend backend = GENERATE(from_range(backends_and_memory()));
  Shelf shelf(backend);
  const std::string order = GENERATE("abcd", "bacd", "dcba", "cabd");
  CAPTURE(order);
  Store& store = shelf.store();
  extend(store, "a", {1, 5});
  extend(store, "b", {4, 6}, Ancestry{"a", 3, 3, 3});
  extend(store, "c", {3, 4}, Ancestry{"a", 2, 2, 2});
  extend(store, "d", {6, 7}, Ancestry{"b", 5, 5, 5});
  std::map<std::string, std::string> expected = {
      {"a", "aaaaa"}, {"b", "aaabbb"}, {"c", "aacc"}, {"d", "aaabbdd"}};

  for (const char doomed : order) {
    for (const auto& [id, history] : expected) {
      CHECK(authors(store, id) == history);
    }
    store.remove(store.own({doomed}));
    expected.erase({doomed});
  }

  CHECK_THROWS_WITH(extend(store, "e", {2, 2}, Ancestry{"a", 1, 1, 1}), says("was deleted"));
  CHECK((backend == Backend::memory || shelf.bytes_of({order.back()}) == 0));
}

TEST_CASE("an owner finds the letters that are posted, until it drains them", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  store.commit(store.own("a"), one_event(1));
  REQUIRE(store.post("a", {1, "before"}));
  const Ownership owner = store.own("a");
  CHECK(store.inbox(owner).size() == 1);
  REQUIRE(store.post("a", {2, "during"}));

  CHECK(store.may_have_mail(owner));
  store.commit(owner, {.expected = 1, .summary = "{}", .drained = 1});
  CHECK(store.inbox(owner).at(0).bytes == "during");
  store.commit(owner, {.expected = 1, .summary = "{}", .drained = 2});
  CHECK(store.inbox(owner).empty());
}

TEST_CASE("a session can be claimed while it is runnable or poked, and has no owner", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  for (const std::string id : {"idle", "ready"}) {
    Commit commit = one_event(1);
    commit.agent = "clerk";
    commit.runnable = id == "ready";
    store.commit(store.own(id), commit);
  }

  CHECK(store.claim({"other"}, {}, 9).empty());
  CHECK(store.claim({"clerk"}, {"ready"}, 9).empty());
  const std::vector<Ownership> claimed = store.claim({"clerk"}, {}, 9);
  REQUIRE(claimed.size() == 1);
  CHECK(claimed[0].session == "ready");

  REQUIRE(store.post("idle", {1, "wake up"}));
  CHECK(store.claim({"clerk"}, {}, 9).at(0).session == "idle");
}

TEST_CASE("a sleeping session can be claimed once its time has come", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  const auto commit_as = [&](const std::string& id, Seq seq, std::optional<Milliseconds> wake_at) {
    Commit commit = one_event(seq);
    commit.agent = "clerk";
    commit.wake_at = wake_at;
    store.commit(store.own(id), commit);
  };
  for (const std::string id : {"due", "put-off", "woken", "removed"}) {
    commit_as(id, 1, wall_clock() - 1000);
  }
  commit_as("put-off", 2, wall_clock() + 3'600'000);
  commit_as("woken", 2, std::nullopt);
  store.remove(store.own("removed"));

  CHECK(store.claim({"other"}, {}, 9).empty());
  const std::vector<Ownership> claimed = store.claim({"clerk"}, {}, 9);

  REQUIRE(claimed.size() == 1);
  CHECK(claimed[0].session == "due");
}

namespace {

// Each session's user is the first letter of its id, unless that is '_'.
void queue_for_clerk(Store& store, const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    Commit commit = one_event(1);
    commit.agent = "clerk";
    commit.user = id[0] == '_' ? "" : id.substr(0, 1);
    commit.runnable = true;
    store.commit(store.own(id), commit);
  }
}

std::set<std::string> sessions_in(const std::vector<Ownership>& owners) {
  std::set<std::string> ids;
  for (const Ownership& owner : owners) {
    ids.insert(owner.session);
  }
  return ids;
}

}  // namespace

TEST_CASE("an agent's users take turns, each with the session that is oldest", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  queue_for_clerk(store, {"a1", "a2", "a3", "a4", "b1", "b2", "_1"});

  std::vector<Ownership> owners;
  owners.reserve(3);
  for (int turn = 0; turn < 3; ++turn) {
    owners.push_back(store.claim({"clerk"}, {}, 1).at(0));
  }

  CHECK(sessions_in(owners) == std::set<std::string>{"a1", "b1", "_1"});
  CHECK(sessions_in(store.claim({"clerk"}, {}, 2)) == std::set<std::string>{"a2", "b2"});
  CHECK(store.claim({"clerk"}, {}, 9).size() == 4);
}

TEST_CASE("a claim finds the one session among many that is not left out", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  const Ids ids = {"a1", "a2", "a3", "a4", "a5", "b1", "c1", "d1", "d2", "_1", "_2", "_3"};
  queue_for_clerk(store, ids);

  for (const std::string& wanted : ids) {
    std::set<std::string> others(ids.begin(), ids.end());
    others.erase(wanted);
    CHECK(sessions_in(store.claim({"clerk"}, others, 9)) == std::set{wanted});
  }
}

TEST_CASE("a quota's places are taken by claims and by owners, until they let go", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  const Quota quota{"clerk", 4, 1};
  queue_for_clerk(store, {"a1", "a2", "a3", "_1", "_2"});

  std::vector<Ownership> claimed = store.claim({"clerk"}, {}, 9, {{"clerk", quota}});
  REQUIRE(sessions_in(claimed) == std::set<std::string>{"a1", "_1", "_2"});
  CHECK(store.claim({"clerk"}, {}, 9, {{"clerk", quota}}).empty());

  const Ownership first = store.own("first");
  const Ownership second = store.own("second");
  CHECK_FALSE(store.take_place(first, quota, "a"));
  CHECK(store.take_place(first, quota, "b"));
  CHECK(store.take_place(first, quota, "b"));
  CHECK_FALSE(store.take_place(second, quota, "c"));
  queue_for_clerk(store, {"d1"});
  CHECK(store.claim({"clerk"}, {}, 9, {{"clerk", quota}}).empty());

  store.leave_place(first);
  CHECK(store.take_place(second, quota, "c"));
  claimed.clear();
  CHECK(store.claim({"clerk"}, {}, 9, {{"clerk", quota}}).size() == 3);
}

TEST_CASE("a claim leaves a place for an owner that waits for one, and no more", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  const Quota quota = GENERATE(Quota{"clerk", 2, 0}, Quota{"clerk", 9, 2});
  const auto claim = [&] { return store.claim({"clerk"}, {}, 9, {{"clerk", quota}}); };
  queue_for_clerk(store, {"a1", "a2", "a3"});
  std::vector<Ownership> claimed = claim();
  std::optional<Ownership> waiter = store.own("waiter");
  REQUIRE_FALSE(store.take_place(*waiter, quota, "a"));

  claimed.clear();
  claimed = claim();

  CHECK(claimed.size() == 1);
  if (GENERATE(true, false)) {
    CHECK(store.take_place(*waiter, quota, "a"));
    store.leave_place(*waiter);
  } else {
    waiter.reset();
  }
  CHECK(claim().size() == 1);
}

TEST_CASE("a session's notes are indexed once, and go with it", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  NoteStore& notes = store.notes();
  const Ownership owner = store.own("a");
  Commit commit = one_event(1);
  commit.has_notes = true;
  store.commit(owner, commit);
  const Backlog seen = notes.backlog("").value();
  const Terms terms{{{"red", 300}}, 70'000};
  NoteChange change{.scope = "scope"};
  change.added.push_back({{.id = "1", .text = "red", .origin = session_origin("a")}, terms});

  notes.work_off(seen, {change}, 1, true);
  change.added[0].note.id = "2";
  notes.work_off(seen, {change}, 1, true);  // As another process might.

  CHECK_FALSE(notes.backlog(""));
  CHECK(notes.scopes("", 9).at(0).notes == 1);
  CHECK(notes.session_damage("a").empty());

  store.remove(owner);
  CHECK(notes.scopes("", 9).empty());
}

TEST_CASE("the index of a session's history caps its counts, and goes with it", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  NoteStore& notes = store.notes();
  const Ownership owner = store.own("a");
  store.commit(owner, one_event(1));

  notes.add_history("a", {{1, {{{"red", 300}}, 70'000}}}, {1, 1});

  const Postings found = notes.history_postings("a", {"blue", "red"});
  CHECK((found.texts == 1 && found.length == 70'000 && found.lists.at(0).empty()));
  CHECK(found.lists.at(1).at(0).length == UINT16_MAX);
  CHECK(found.lists.at(1).at(0).count == UINT8_MAX);
  CHECK(notes.history_mark("a").indexed == 1);
  CHECK(notes.session_damage("a").empty());

  store.remove(owner);
  CHECK(notes.history_mark("a").indexed == 0);
  CHECK(notes.history_postings("a", {"red"}).lists.at(0).empty());
}

}  // namespace perdure
