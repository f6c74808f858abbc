#include "checkpoints/catalog.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include <fmt/format.h>

#include "checkpoints/keys.hpp"
#include "dice.hpp"
#include "shelf.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using Ids = std::vector<std::string>;

Journal begun(Store& store, const std::string& id, const std::string& agent,
              const std::string& user, const std::string& task, Milliseconds now) {
  Journal journal(store, store.own(id), {});
  journal.record(Began{.nonce = id}, now);
  journal.record(AgentSet{.agent = {.name = agent, .model = ModelSettings()}}, now);
  if (!user.empty()) {
    journal.record(VariablesSet{{{.name = "user", .value = serialize(user), .given = true}}}, now);
  }
  journal.record(MessageAdded{.text = task}, now);
  return journal;
}

void take_turn(Journal& journal, std::size_t tokens, Milliseconds now) {
  journal.record(ModelAsked{}, now);
  journal.record(ModelReplied{.text = "Yes.", .usage = {.input = tokens}}, now);
  journal.record(TurnEnded{}, now);
  journal.record(MessageAdded{.text = "More."}, now);
}

// In pages, as a client would ask.
Ids found(Store& store, const SessionFilter& filter, std::size_t page = SIZE_MAX) {
  Ids ids;
  Listed after;
  for (std::size_t count = page; count == page;) {
    count = 0;
    find_sessions(store, filter, Listed(after), [&](const Listed& listed) {
      ids.push_back(listed.session);
      after = listed;
      return ++count < page;
    });
  }
  return ids;
}

std::map<Milliseconds, std::size_t> tokens_by_day(Store& store, Milliseconds since = 0) {
  std::map<Milliseconds, std::size_t> tokens;
  for (const DailyUsage& daily : find_daily_usage(store, {}, since)) {
    tokens[daily.first / one_day] += daily.usage.input;
  }
  return tokens;
}

void drop_catalog(Store& store) { store.write_index({{std::string(listings_prefix)}}); }

struct Known {
  Listed place;
  Status status = Status::running;
  std::string agent;
  std::string user;
  Ids words;
};

bool matches(const Known& known, const SessionFilter& filter) {
  return filter.status.value_or(known.status) == known.status &&
         (filter.agent.empty() || filter.agent == known.agent) &&
         (filter.user.empty() || filter.user == known.user) &&
         (known.status == Status::running || known.place.time >= filter.since) &&
         std::ranges::all_of(filter.words, [&](const auto& w) { return is_among(w, known.words); });
}

// More than one step of a search, with words that are in all, many and few of them.
std::vector<Known> fill(Store& store, Dice& dice) {
  std::vector<Known> all;
  std::deque<Journal> journals;
  std::vector<Journal*> group;
  for (int number = 0; number < 300; ++number) {
    Known known{{static_cast<Milliseconds>(dice.below(200)), fmt::format("s{}", number)},
                dice.among<Status>({Status::running, Status::failed, Status::cancelled}),
                dice.word({"a", "b"}),
                dice.word({"", "ann", "bob"}),
                {"all", dice.word({"red", "blue"}), fmt::format("n{}", dice.below(20))}};
    Journal& journal = journals.emplace_back(
        begun(store, known.place.session, known.agent, known.user, join(known.words, " "), 0));
    if (known.status == Status::running) {
      journal.record(ModelAsked{}, known.place.time);
    } else if (known.status == Status::failed) {
      journal.record(Stopped{Status::failed}, known.place.time);
    } else {
      journal.record(Cancelled{}, known.place.time);
    }
    group.push_back(&journal);
    all.push_back(std::move(known));
  }
  Journal::commit_all(group);
  std::ranges::sort(all, {}, [](const Known& known) { return position_of(known.place); });
  return all;
}

SessionFilter any_filter(Dice& dice) {
  SessionFilter filter;
  filter.status = dice.among<std::optional<Status>>({{}, {}, Status::running, Status::failed});
  filter.agent = dice.word({"", "", "a"});
  filter.user = dice.word({"", "", "ann"});
  filter.since = dice.among<Milliseconds>({0, 0, 120});
  filter.words =
      dice.among<Ids>({{}, {"all"}, {"all", "red"}, {"red", "n7"}, {"red", "blue"}, {"no"}});
  return filter;
}

}  // namespace

TEST_CASE("any filters find what a look at every session would, in pages of any size", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  ensure_catalog(store);
  Dice first(1);
  const std::vector<Known> all = fill(store, first);
  const Seeds seeds = chosen_seeds(40);
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    INFO(how_to_repeat(seed));
    Dice dice(seed);
    const SessionFilter filter = any_filter(dice);
    Ids expected;
    for (const Known& known : all) {
      if (matches(known, filter)) {
        expected.push_back(known.place.session);
      }
    }
    REQUIRE(found(store, filter, dice.among<std::size_t>({37, 128, 1000})) == expected);
  }
}

TEST_CASE("a session that spans days counts on each, while it runs and after", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  ensure_catalog(store);
  Journal journal = begun(store, "a", "agent", "ann", "Go.", 5);
  take_turn(journal, 1, one_day - 1);
  take_turn(journal, 20, one_day);
  take_turn(journal, 300, one_day + 10);
  journal.commit();
  const std::map<Milliseconds, std::size_t> both = {{0, 1}, {1, 320}};
  CHECK(tokens_by_day(store) == both);

  journal.record(Cancelled{}, 3 * one_day);
  journal.commit();

  CHECK(tokens_by_day(store) == both);
  CHECK(tokens_by_day(store, one_day + 1) == std::map<Milliseconds, std::size_t>{{1, 300}});
  CHECK(tokens_by_day(store, one_day + 11).empty());
  CHECK(find_daily_usage(store, "ann", 0).size() == 2);
  CHECK(find_daily_usage(store, "an", 0).empty());
}

TEST_CASE("a turn of a session that goes on running writes nothing to the catalog") {
  const Shelf shelf(Backend::memory);
  Journal journal = begun(shelf.store(), "a", "agent", "ann", "Go.", 5);
  journal.commit();
  for (int turn = 1; turn <= 25; ++turn) {
    take_turn(journal, 1, 5 + turn);
    const DraftCommit draft = journal.take_draft();
    CHECK(draft.listings.empty());
  }
}

TEST_CASE("the catalog follows a change of user, and is the same when made from the logs",
          "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  Store& store = shelf.store();
  ensure_catalog(store);
  Journal journal = begun(store, "a", "agent", "ann", "Pay invoice 17.", 5);
  take_turn(journal, 1, 6);
  journal.commit();
  journal.record(VariablesSet{{{.name = "user", .value = R"("bob")", .given = true}}}, 7);
  take_turn(journal, 20, 8);
  journal.commit();
  const auto check = [&] {
    CHECK(sessions_of_user(store, "ann").empty());
    CHECK(sessions_of_user(store, "bob") == Ids{"a"});
    CHECK(found(store, {.words = {"17", "pay"}}) == Ids{"a"});
    CHECK(find_daily_usage(store, "ann", 0).at(0).usage.input == 1);
    CHECK(find_daily_usage(store, "bob", 0).at(0).usage.input == 20);
  };

  check();
  drop_catalog(store);
  check();
  ensure_catalog(store);
  check();
  store.remove(journal.owner());

  CHECK(store.read_listings({under("c/"), under("s/a/")}, SIZE_MAX).size() == 1);  // The key "c/".
}

TEST_CASE("a message is known to be new only while the catalog is whole", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends())));
  Store& store = shelf.store();
  ensure_catalog(store);
  Journal journal = begun(store, "a", "agent", "", "Go.", 1);
  journal.record(MessageAdded{.text = "More.", .metadata = R"({"message_id":"m1"})"}, 1);
  journal.commit();
  const auto check = [&](bool is_whole) {
    CHECK(may_have_message(store, "a", "m1"));
    CHECK(may_have_message(store, "a", "m2") == !is_whole);
    CHECK(may_have_message(store, "b", "m1") == !is_whole);
  };

  check(true);
  drop_catalog(store);
  check(false);
  ensure_catalog(store);
  check(true);
}

TEST_CASE("words are found in any script, case and form") {
  CHECK(search_words("Fix report.TXT, fix INV-17!") == Ids{"fix", "report", "txt", "inv", "17"});
  CHECK(search_words("ÉCOLE Straße") == search_words("école strasse"));
  CHECK(is_among(search_words("発票").at(0), search_words("「発票」")));
  CHECK(search_words(" -- ").empty());
}

}  // namespace perdure
