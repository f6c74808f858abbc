#include "runtime/loop/committer.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include "shelf.hpp"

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

TEST_CASE("what is recorded during a commit is left for the next", "[stores]") {
  Crowd crowd(GENERATE(from_range(backends())), 2);
  Journal& journal = crowd.journals[0];
  const Seq asked = journal.session().seq;

  crowd.ask_all();
  take_turn(journal);
  CHECK(journal.committed() == 0);
  crowd.finish();

  CHECK(journal.committed() == asked);
  CHECK(crowd.shelf.loaded("s0").seq == asked);
  CHECK(journal.has_changes());
  crowd.journals.pop_back();
  crowd.ask_all();
  crowd.finish();
  CHECK(crowd.is_stored(journal));
}

TEST_CASE("a commit that is dropped has been stored by then, or never is", "[stores]") {
  Crowd crowd(GENERATE(from_range(backends())), 20);
  crowd.ask_all();

  std::vector<std::string> stored;
  for (; crowd.journals.size() > 1; crowd.journals.pop_front()) {
    const std::string id = crowd.journals.front().id();
    crowd.pending.erase(id);
    if (crowd.shelf.store().head(id)) {
      stored.push_back(id);
    }
  }
  crowd.finish();

  stored.emplace_back("s19");
  std::ranges::sort(stored);
  CHECK(crowd.shelf.store().sessions("") == stored);
  CHECK(crowd.failed == std::map<std::string, bool>{{"s19", false}});
}

}  // namespace perdure
