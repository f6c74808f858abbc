#include "runtime/loop/committer.hpp"

#include <atomic>
#include <csignal>
#include <deque>
#include <future>
#include <map>

#include "shelf.hpp"
#include "support/os/threads.hpp"

namespace perdure {
namespace {

void take_turn(Journal& journal) {
  journal.record(MessageAdded{.text = "Question"}, 1);
  journal.record(ModelAsked{}, 1);
  journal.record(ModelReplied{.text = "Answer"}, 1);
  journal.record(TurnEnded{}, 1);
}

// Sessions that have each taken a turn, and committed nothing.
struct Crowd {
  Crowd(Backend backend, int count) : shelf(backend), committer(loop) {
    for (int number = 0; number < count; ++number) {
      const std::string id = "s" + std::to_string(number);
      Journal& journal = journals.emplace_back(shelf.store(), shelf.store().own(id), Session());
      journal.record(Began{.nonce = id}, 0);
      journal.record(AgentSet{.agent = {.name = id, .model = ModelSettings()}}, 0);
      take_turn(journal);
    }
  }

  void ask_all() {
    for (Journal& journal : journals) {
      pending[journal.id()] = committer.commit(journal, [&](const std::exception_ptr& failure) {
        failed[journal.id()] = failure != nullptr;
        pending.erase(journal.id());
      });
    }
  }

  // Long enough that a caller which does not wait for it is sure to be ahead.
  void delay_writer() const {
    shelf.store().writer()->post(
        [] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
  }

  void finish() {
    loop.run_until([this] { return pending.empty(); });
  }

  [[nodiscard]] bool is_stored(const Journal& journal) const {
    return shelf.loaded(journal.id()) == journal.session();
  }

  Shelf shelf;
  EventLoop loop;
  Committer committer;
  std::deque<Journal> journals;
  std::map<std::string, Handle> pending;
  std::map<std::string, bool> failed;
};

}  // namespace

TEST_CASE("a commit that fails leaves the others of its group stored", "[stores]") {
  Crowd crowd(GENERATE(from_range(backends())), 3);
  crowd.shelf.store().commit(crowd.journals[1].owner(), one_event(1));

  crowd.ask_all();
  crowd.finish();

  CHECK(crowd.failed == std::map<std::string, bool>{{"s0", false}, {"s1", true}, {"s2", false}});
  CHECK(crowd.is_stored(crowd.journals[0]));
  CHECK(crowd.journals[1].committed() == 0);
  CHECK(crowd.is_stored(crowd.journals[2]));
}

TEST_CASE("the loop goes on while the writer is busy, and is told only of what is stored") {
  Crowd crowd(Backend::lmdb, 2);
  Journal& journal = crowd.journals[0];
  const Seq asked = journal.session().seq;
  std::promise<void> gate;
  crowd.shelf.store().writer()->post([opened = gate.get_future().share()] { opened.wait(); });

  crowd.ask_all();
  bool went_on = false;
  const Handle other_work = crowd.loop.after(5, [&] { went_on = true; });
  crowd.loop.run_until([&] { return went_on; });
  take_turn(journal);
  CHECK(crowd.failed.empty());
  CHECK(journal.committed() == 0);
  CHECK_FALSE(crowd.shelf.store().head("s0"));
  gate.set_value();
  crowd.finish();

  CHECK(journal.committed() == asked);
  CHECK(crowd.shelf.loaded("s0").seq == asked);
  CHECK(journal.has_changes());
}

TEST_CASE("a commit on the loop comes after those that the writer has") {
  const bool has_more = GENERATE(false, true);
  Crowd crowd(Backend::lmdb, 2);
  Journal& journal = crowd.journals[0];
  crowd.delay_writer();
  crowd.ask_all();

  if (has_more) {
    take_turn(journal);
  }
  journal.commit();
  CHECK(crowd.is_stored(journal));
  crowd.finish();

  CHECK_FALSE(crowd.failed.at("s0"));
  CHECK_FALSE(journal.has_changes());
}

TEST_CASE("a session that is dropped in mid-commit can be owned again at once") {
  Crowd crowd(Backend::lmdb, 2);
  const Session last = crowd.journals[1].session();
  crowd.delay_writer();
  crowd.ask_all();

  crowd.pending.erase("s1");
  crowd.journals.pop_back();

  CHECK(crowd.shelf.store().own("s1").epoch == 2);
  CHECK(crowd.shelf.loaded("s1") == last);
  crowd.finish();
  CHECK(crowd.failed == std::map<std::string, bool>{{"s0", false}});
}

TEST_CASE("the loop cannot read that a session has stopped before it is told of that commit") {
  Crowd crowd(Backend::lmdb, 3);
  crowd.journals[2].record(Stopped{.status = Status::failed}, 1);

  crowd.ask_all();
  crowd.shelf.store().writer()->wait();

  CHECK(crowd.shelf.store().sessions("") == std::vector<std::string>{"s0", "s1"});
  crowd.loop.run_until([&] { return crowd.shelf.store().head("s2").has_value(); });
  CHECK(crowd.failed.contains("s2"));
}

TEST_CASE("the writer takes the signals of its own faults, and no others") {
  sigset_t blocked;
  quiet_thread([&] { pthread_sigmask(SIG_SETMASK, nullptr, &blocked); }).join();

  CHECK(sigismember(&blocked, SIGBUS) == 0);
  CHECK(sigismember(&blocked, SIGTERM) == 1);
}

TEST_CASE("the loop reads the store while the writer outgrows its map") {
  const Shelf shelf(Backend::lmdb);
  const Session settled = shelf.converse("settled", 13);
  Store& store = shelf.store();
  const Ownership owner = store.own("large");
  constexpr Seq commits = 40;
  const std::string large(std::size_t{1} << 20U, 'x');
  std::atomic<Seq> seen = 0;
  // Each commit waits until the last has been read, so that the two overlap throughout.
  std::packaged_task<void()> writing([&] {
    for (Seq seq = 1; seq <= commits; ++seq) {
      store.commit(owner, one_event(seq, large));
      while (seen < seq) {
        std::this_thread::yield();
      }
    }
  });
  std::future<void> written = writing.get_future();

  store.writer()->post([&] { writing(); });
  const Handle last_of_all(nullptr, [&](void*) {
    seen = commits;
    store.writer()->wait();
  });
  while (written.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    REQUIRE((shelf.loaded("settled") == settled));
    if (const std::optional<Head> head = store.head("large")) {
      seen = head->seq;
      REQUIRE((store.batch_holding("large", head->seq).bytes == large));
    }
  }

  written.get();
  CHECK(store.head("large").value().seq == commits);
}

}  // namespace perdure
