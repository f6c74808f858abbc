// One Store, used by many threads at once.

#include <atomic>
#include <future>

#include "runtime/memory/notes.hpp"
#include "shelf.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr int threads = 8;

// Catch2's assertions are not for other threads, so `work` reports by throwing.
void on_each_thread(const std::function<void(const std::string&)>& work) {
  std::vector<std::future<void>> running(threads);
  for (int thread = 0; thread < threads; ++thread) {
    running[thread] = std::async(std::launch::async, work, std::to_string(thread));
  }
  for (std::future<void>& one : running) {
    CHECK_NOTHROW(one.get());
  }
}

void expect(bool holds, const char* what) {
  if (!holds) {
    throw std::runtime_error(what);
  }
}

}  // namespace

TEST_CASE("threads commit, read and delete at once, while the store grows", "[stores]") {
  const Backend backend = GENERATE(from_range(backends_and_memory()));
  const Shelf shelf(backend);
  Store& store = shelf.store();

  on_each_thread([&](const std::string& id) {
    for (int round = 0; round < 2; ++round) {
      const Ownership owner = store.own(id);
      store.remove(owner);
      for (Seq seq = 1; seq <= 10; ++seq) {
        const std::string text = id + std::string(seq * 80'000, static_cast<char>('a' + round));
        Commit commit = one_event(seq, text);
        commit.blobs.push_back({digest("shared"), "shared", seq});
        commit.drained = seq - 1;
        store.commit(owner, commit);
        expect(store.post(id, {seq, "mail"}), "the post");
        expect(store.inbox(owner).size() == 1, "the inbox");
        expect(store.head(id)->seq == seq, "the head");
        expect(store.batch_holding(id, seq).bytes == text, "the batch");
        expect(store.blob(digest("shared")) == "shared", "the blob");
        expect(store.is_owned(id), "the ownership");
      }
    }
  });

  CHECK(store.sessions("").size() == threads);
  if (backend == Backend::postgres) {
    CHECK(std::stoi(shelf.sql("select count(*) from pg_stat_activity where datname = "
                              "current_database() and pid <> pg_backend_pid() and "
                              "backend_type = 'client backend'")) <= 5);
  }
}

TEST_CASE("threads that change one scope lose none of each other's notes", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  NoteStore& notes = shelf.store().notes();

  on_each_thread([&](const std::string& id) {
    for (int round = 0; round < 10; ++round) {
      notes.change({.scope = "scope",
                    .removed = {id + "-3"},
                    .added = {new_note({id + "-" + std::to_string(round), "red"}, {})}});
    }
  });

  CHECK(notes.notes("scope", 0, SIZE_MAX).size() == threads * 9);
  CHECK(notes.postings("scope", {"red"}).lists.at(0).size() == threads * 9);
  CHECK(notes.scope_damage("scope").empty());
}

TEST_CASE("of the writes that race for an absent key, one happens", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  std::atomic<int> winners = 0;

  on_each_thread([&](const std::string& id) {
    winners += shelf.store().write_index({{"l/race", ""}, {"l/race" + id, ""}}, "l/race") ? 1 : 0;
  });

  CHECK(winners == 1);
  CHECK(shelf.store().read_index({{"l/race", "l/racf"}}).size() == 2);
}

TEST_CASE("forks that are deleted at once leave the last one its history", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  for (Seq seq = 1; seq <= threads + 1; ++seq) {
    Commit commit = one_event(seq, std::to_string(seq));
    commit.expected = 0;
    if (seq > 1) {
      commit.ancestry = Ancestry{std::to_string(seq - 2), seq - 1, 0, seq - 1};
    }
    store.commit(store.own(std::to_string(seq - 1)), commit);
  }

  on_each_thread([&](const std::string& id) { store.remove(store.own(id)); });

  for (Seq seq = 1; seq <= threads + 1; ++seq) {
    CHECK(store.batch_holding(std::to_string(threads), seq).bytes == std::to_string(seq));
  }
}

}  // namespace perdure
