#include <algorithm>

#include <fmt/format.h>

#include "context_bench.hpp"
#include "dice.hpp"
#include "request_checks.hpp"
#include "runtime/context/folds.hpp"
#include "runtime/context/prompt.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

const MessageAdded task{.text = "Ship the orders."};

// A hundred order numbers, in about 500 tokens.
std::string orders(int page) {
  std::string text;
  for (int line = 0; line < 100; ++line) {
    text += fmt::format("ORD{} ", 100'000 + (page * 100) + line);
  }
  return text;
}

// An input so long that only `tokens` are left for all that may go.
std::string leaving_room_for(std::size_t tokens, const ContextBench& bench) {
  const std::size_t free = packing_of(bench.session()).shares.free;
  return std::string(head_tokens(prose(2 * free), free - tokens));
}

std::size_t times_changed(const std::vector<std::string>& values) {
  std::size_t changes = 0;
  for (std::size_t i = 1; i < values.size(); ++i) {
    changes += values[i] == values[i - 1] ? 0 : 1;
  }
  return changes;
}

}  // namespace

TEST_CASE("a quarter of the window is kept for output, and the rest is shared out 2:3") {
  const ContextBench bench(bench_agent(8000), task);
  const Packing p = packing_of(bench.session());
  CHECK(p.budget.limit == 6000);
  CHECK(p.shares.free == 6000 - p.tally.role - p.tally.task);
  CHECK(p.shares.knowledge == p.shares.free * 2 / 5);
  CHECK(p.shares.history == p.shares.free * 3 / 5);

  const ContextBench capped(bench_agent(8000, "max_input_tokens = 2000"), task);
  CHECK(packing_of(capped.session()).budget.limit == 2000);
  const ContextBench wordy(bench_agent(8000, "", "max_output_tokens = 5000"), task);
  CHECK(packing_of(wordy.session()).budget.limit == 3000);
}

TEST_CASE("history borrows the share that knowledge does not use") {
  ContextBench bench(bench_agent(8000, "mode = 'full'"), task);
  for (int turn = 0; turn < 11; ++turn) {
    bench.take_turn(prose(500));
  }
  CHECK(bench.session().context.window.folded.empty());
  CHECK(bench.session().context.account.history >
        packing_of(bench.session()).shares.history * 5 / 4);
}

TEST_CASE("as space gets short, notes go before the latest turn, and that before variables") {
  const std::string latest = prose(500) + "is the latest";
  const auto request_with_room_for = [&](std::size_t tokens) {
    ContextBench bench(bench_agent(4000, "mode = 'retrieval'"), task,
                       {Pinned{"Never pay twice."}, VariablesSet{{{"depot", R"("Leeds")"}}}});
    for (int page = 0; page < 6; ++page) {
      bench.take_turn(orders(page));
    }
    bench.take_turn(latest);
    bench.say({.text = "ORD100007 ORD100008? " + leaving_room_for(tokens, bench)});
    return bench.next_request().value();
  };

  const std::string roomy = request_with_room_for(2400);
  CHECK_THAT(roomy, says(latest) && says("<retrieved>") && says("ORD100550"));
  const std::string tight = request_with_room_for(650);
  CHECK_THAT(tight, says(latest) && !says("<retrieved>") && !says("ORD100550"));
  const std::string bare = request_with_room_for(100);
  CHECK_THAT(bare, !says(latest));
  for (const std::string& request : {roomy, tight, bare}) {
    CHECK_THAT(request, says(task.text) && says("Never pay twice.") && says("Leeds"));
  }
}

TEST_CASE("identifiers that one long message crowds out come back after it") {
  ContextBench bench(bench_agent(4000, "mode = 'sliding'\nrecent_turns = 1"), task);
  bench.take_turn("Its number is ORD777123.");
  bench.take_turn("ok");
  bench.say({.text = leaving_room_for(80, bench)});
  CHECK_THAT(bench.take_turn(prose(100)), !says("ORD777123"));
  bench.say({.text = "Go on."});
  bench.take_turn("ok");
  CHECK_THAT(bench.take_turn("ok"), says("ORD777123"));
}

TEST_CASE("a message that cannot fit is named, and does not block a shorter one") {
  ContextBench bench(bench_agent(4000), task);
  bench.take_turn("ok");
  bench.say({.text = prose(4000)});
  CHECK(!bench.next_request());
  CHECK_THAT(bench.session().lifecycle.run_state.reason,
             says("The largest part is the latest message"));

  bench.say({.text = "Never mind that."});
  CHECK_THAT(bench.next_request().value(), says("Never mind that."));
}

TEST_CASE("the count follows a provider that reports double, even if every request folds") {
  ContextBench bench(bench_agent(32'000, "mode = 'sliding'\nrecent_turns = 1"), task);
  std::size_t reported = 0;
  for (int turn = 0; turn < 20; ++turn) {
    bench.tool_output = [=] { return prose(turn % 2 == 0 ? 200 : 2000); };
    reported = 2 * estimate_tokens(bench.next_request().value());
    bench.answer(
        ModelReplied{.calls = {{.tool = "look", .arguments = "{}"}}, .usage = {.input = reported}});
  }
  CHECK(size_of(bench.session().context.account) > reported * 95 / 100);
  CHECK(size_of(bench.session().context.account) < reported * 105 / 100);
}

TEST_CASE("excluding an empty reply does not leave a request that ends with it") {
  ContextBench bench(bench_agent(8000), task);
  for (int dud = 0; dud < 2; ++dud) {
    REQUIRE(bench.next_request());
    bench.answer(ModelReplied());
  }
  bench.record(Excluded{bench.session().conversation.last_reply});
  CHECK(broken_rule(parse_stored_json(bench.next_request().value())).value_or("").empty());
}

TEST_CASE("auto does not flap, however near a threshold the sizes of turns vary") {
  const std::size_t usual = GENERATE(50, 200, 250, 300, 350, 400, 600);
  INFO("Turns of about " << usual << " tokens");
  Dice dice(1);
  ContextBench bench(bench_agent(8000), task);
  std::vector<std::string> modes;
  for (int turn = 0; turn < 150; ++turn) {
    bench.take_turn(prose(dice.below(2 * usual)));
    modes.push_back(bench.session().context.account.mode);
  }
  CHECK(modes.front() == "full");
  CHECK(modes.back() != "full");
  CHECK(times_changed(modes) <= 3);
}

TEST_CASE("a large work context shows what the ready steps need, and refs to the rest") {
  const std::string ledger = "the ledger: " + prose(1200);
  const std::string letter = "the letter: " + prose(1200);
  ContextBench bench(
      bench_agent(32'000), task,
      {StepsPlanned{{{.id = "check", .goal = "Check the ledger."},
                     {.id = "send", .goal = "Send the letter.", .needs = {"check"}}}},
       VariablesSet{{{"ledger", serialize(ledger)}, {"year", "2031"}}}});
  CHECK_THAT(describe_work(bench.session(), 9000), says("Send the letter."));

  bench.record(VariablesSet{{{"letter", serialize(letter)}}});
  const std::string focused = describe_work(bench.session(), 9000);
  CHECK_THAT(focused, says(ledger) && says("year = 2031") && !says("Send the letter."));
  CHECK_THAT(focused, says(fmt::format("letter: at ref {}", bench.session().seq)));

  const std::string squeezed = describe_work(bench.session(), 300);
  CHECK(estimate_tokens(squeezed) <= 300);
  CHECK_THAT(squeezed, says("Check the ledger.") && says("the ledger: the cat"));
}

}  // namespace perdure
