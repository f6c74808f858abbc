#include <algorithm>

#include "runtime/context/policy.hpp"
#include "stories/story.hpp"
#include "support/text.hpp"

namespace perdure::sim {
namespace {

using enum Outcome;
using Outcomes = std::vector<Outcome>;

constexpr const char* checked = "check = ['true']";

std::string payer(const std::string& keys = "") {
  return scripted_model + scripted_tool("pay", "key = ['invoice']\n" + keys);
}

ProposedCall pay(int invoice) {
  return call_of("pay", R"({"invoice": )" + std::to_string(invoice) + "}");
}

Attempt lost_after_acting() { return {.result = {.ending = ToolResult::Ending::lost}}; }

std::string tool_step(const std::string& id, const std::string& tool, const std::string& needs) {
  return "[[steps]]\nid = '" + id + "'\ntool = '" + tool + "'\nneeds = [" + needs + "]\n";
}

void pay_and_crash(Story& sim) {
  sim.say("Pay invoice 17.");
  sim.run_until_tool_acts();
  sim.crash();
}

// Three steps that run by themselves, then one for a model that takes a dozen turns over it.
std::string long_story(const std::string& keys) {
  return payer(keys) + scripted_tool("look", "effect = 'none'") + scripted_tool("a", keys) +
         scripted_tool("b", "effect = 'idempotent'") + scripted_tool("c", keys) +
         tool_step("a", "a", "") + tool_step("b", "b", "'a'") + tool_step("c", "c", "'b'") +
         "[[steps]]\nid = 'work'\nneeds = ['c']\n";
}

ModelReplied long_story_reply(int turn) {
  switch (turn) {
    case 1:
      return {.calls = {call_of("look"), call_of("look"), pay(1)}};
    case 10:
      return {.calls = {pay(2)}};
    case 11:
      return {.calls = {call_of("complete_step", R"({"id": "work", "result": "x"})")}};
    case 12:
    case 13:  // After a person has settled a doubt.
      return {.text = "Done."};
    default:
      return {.calls = {call_of("pin", R"({"text": "Rule )" + std::to_string(turn) + "\"}")}};
  }
}

// Plays the long story with a mishap at the `target`-th boundary where it can strike, and returns
// the types of its events. Nothing if the story has fewer boundaries.
std::vector<std::string_view> play_with(Mishap mishap, int target, bool with_check) {
  Story sim(long_story(with_check ? checked : ""));
  sim.world.script.answer = [](const Session& at) { return Answer{long_story_reply(at.turn + 1)}; };
  int crossed = 0;
  sim.world.script.mishap_at = [&](Boundary boundary) {
    const bool possible = mishap == Mishap::crash || boundary < Boundary::before_effect;
    return possible && crossed++ == target ? mishap : Mishap::none;
  };
  sim.resume_until_idle();
  if (sim.world.mishaps == 0) {
    return {};
  }
  sim.resume_until_idle();
  if (sim.status() == Status::waiting) {
    CHECK_FALSE(with_check);
    sim.settle_truthfully(sim.state().calls.in_doubt.at(0).id);
    sim.resume_until_idle();
  }

  CHECK(sim.status() == Status::done);
  CHECK(sim.times_acted("a") == 1);
  CHECK(sim.times_acted("c") == 1);
  CHECK(sim.times_acted("pay") <= 2);
  CHECK(sim.times_acted("pay") + std::ranges::count(sim.outcomes(), unknown) >= 2);
  CHECK(sim.state().calls.in_doubt.empty());
  std::vector<std::string_view> types;
  for (const Entry& entry : sim.referee().entries()) {
    types.push_back(type_of(entry.event));
  }
  return types;
}

}  // namespace

TEST_CASE("a crash at any boundary repeats no effect, and always recovers the same way") {
  const bool with_check = GENERATE(false, true);
  int boundary = 0;
  for (;; ++boundary) {
    CAPTURE(with_check, boundary);
    const std::vector<std::string_view> first = play_with(Mishap::crash, boundary, with_check);
    if (first.empty()) {
      break;
    }
    CHECK(play_with(Mishap::crash, boundary, with_check) == first);
  }
  CHECK(boundary > 60);
}

TEST_CASE("any commit may fail, stored or not: the run stops there, and later goes on") {
  int commit = 0;
  for (;; ++commit) {
    CAPTURE(commit);
    if (play_with(Mishap::failure, commit, true).empty()) {
      break;
    }
  }
  CHECK(commit > 30);
}

TEST_CASE("a lookup runs while its commit is under way, and a payment waits for its own") {
  Story sim(payer() + scripted_tool("look", "effect = 'none'"));
  sim.world.script.job_latency = [] { return 50; };
  sim.will_call({call_of("look")});
  sim.will_call({pay(17)});
  sim.say("Look, and pay.");

  sim.run_until_tool_acts();
  CHECK(sim.stored().calls.open.empty());
  sim.run_until_tool_acts();
  CHECK(sim.stored().calls.open.at(0).tool == "pay");
}

TEST_CASE("a lookup's result goes to the model without a wait for the disk") {
  Story sim(payer() + scripted_tool("look", "effect = 'none'"));
  sim.world.script.job_latency = [] { return 50; };
  sim.will_call({call_of("look")});
  int asked = 0;
  sim.world.script.answer = [&](const Session&) {
    ++asked;
    return Answer{{.calls = {pay(17)}}};
  };
  sim.say("Look, and pay.");
  sim.run_until_tool_acts();
  const auto commits = sim.world.commits;

  sim.run_until([&] { return asked > 0; });

  CHECK(sim.world.commits == commits);
  sim.run_until_tool_acts();
  CHECK(sim.stored().calls.open.at(0).tool == "pay");
}

TEST_CASE("a crash never repeats a payment, and the reply's other calls keep their results") {
  Story sim(payer());
  sim.will_call({pay(16), pay(17), pay(18)});
  sim.say("Pay three invoices.");
  sim.run_until_tool_acts();
  sim.run_until_tool_acts();

  sim.crash();
  sim.resume_until_idle();

  CHECK(sim.times_acted("pay") == 3);
  CHECK(sim.outcomes() == Outcomes{succeeded, unknown, succeeded});
  CHECK_THAT(sim.last_request(), says("Outcome unknown"));
}

TEST_CASE("a retry in other words waits for a person, and is dropped if the payment happened") {
  Story sim(payer());
  sim.will_call({pay(17)});
  sim.will_call({call_of("pay", R"({"note": "again", "invoice": "17"})")});
  pay_and_crash(sim);
  sim.resume_until_idle();
  REQUIRE(waiting_calls(sim.state()).size() == 1);

  sim.settle_truthfully(sim.state().calls.in_doubt.at(0).id);
  sim.resume_until_idle();

  CHECK(sim.times_acted("pay") == 1);
  CHECK(sim.outcomes() == Outcomes{unknown, not_run});
  CHECK_THAT(sim.last_request(), says("It did happen"));
}

TEST_CASE("an approval does not cover a doubt that arose after it was given") {
  Story sim(payer("approval = true"));
  sim.will_call({pay(17), pay(17)});
  sim.world.script.attempts = {lost_after_acting()};
  sim.say("Pay invoice 17.");
  sim.run_until_idle();
  const std::vector<std::string> calls = waiting_calls(sim.state());
  sim.decide(Approved{.call = calls.at(0)});
  sim.resume();
  sim.run_until_tool_acts();
  sim.run_until_call_is(CallState::investigating);

  sim.decide(Approved{.call = calls.at(1)});
  sim.run_until_idle();

  CHECK(sim.times_acted("pay") == 1);
  CHECK(waiting_calls(sim.state()) == std::vector{calls.at(1)});
}

TEST_CASE("an interrupted step is settled before an earlier one starts") {
  Story sim(scripted_tool("pay", "approval = true") + tool_step("a", "pay", "") +
            tool_step("b", "pay", ""));
  sim.resume_until_idle();
  const std::vector<std::string> calls = waiting_calls(sim.state());
  sim.decide(Approved{.call = calls.at(1)});
  sim.resume();
  sim.run_until_tool_acts();
  sim.crash();

  sim.decide(Approved{.call = calls.at(0)});
  sim.resume_until_idle();

  CHECK(sim.times_acted("pay") == 1);
  CHECK(sim.status() == Status::waiting);
}

TEST_CASE("a settlement outlasts a cancellation") {
  Story sim(payer());
  sim.will_call({pay(17)});
  pay_and_crash(sim);
  sim.settle_truthfully(sim.state().calls.open.at(0).id);
  sim.decide(Cancelled{});
  sim.resume_until_idle();

  sim.say("Carry on.");
  sim.run_until_idle();

  CHECK(sim.outcomes() == Outcomes{succeeded});
}

TEST_CASE("a call that is still running cannot be settled, even behind a cancellation") {
  Story sim(payer());
  sim.will_call({pay(17)});
  sim.say("Pay invoice 17.");
  sim.run_until_call_is(CallState::running);

  sim.decide(Cancelled{});

  CHECK_THROWS_AS(sim.settle_truthfully(sim.state().calls.open.at(0).id), Error);
}

TEST_CASE("a stored denial governs, even if the gate is gone") {
  Story sim(payer("approval = true"));
  sim.will_call({pay(17)});
  sim.say("Pay invoice 17.");
  sim.run_until_idle();
  sim.resume({.definition = parse_agent(payer())});
  sim.run_until_idle();
  const std::string call = waiting_calls(sim.state()).at(0);

  sim.decide(Denied{.call = call, .reason = "Too dear."});
  CHECK_THROWS_WITH(sim.decide(Approved{.call = call}), says("not waiting for a person"));
  sim.resume_until_idle();

  CHECK(sim.times_acted("pay") == 0);
  CHECK_THAT(sim.last_request(), says("Too dear."));
}

TEST_CASE("a restart leaves the next request as it was, whatever the model did to the variables") {
  Story sim(payer() + "[role]\ntemplate = 'You work for {{firm}}.'\n[variables]\nfirm = 'A'");
  sim.will_call({call_of("set_variables", R"({"variables": {"firm": "B"}})")});
  const auto asks_again = [&] {
    return sim.stored().turn == 1 && sim.stored().conversation.phase == Phase::asking;
  };
  sim.say("Begin.");
  sim.run_until(asks_again);
  REQUIRE(find_variable(sim.stored().work.variables, "firm")->value == R"("B")");
  const std::string before = sim.last_request();

  sim.crash();
  sim.resume_until_idle();

  CHECK(sim.status() == Status::done);
  CHECK(sim.last_request() == before);
}

TEST_CASE("a stream that is cut leaves nothing in the log, and is asked for again") {
  Story sim(payer());
  const std::size_t cut_at = GENERATE(1, 30, 60, 99);
  sim.world.script.answers.push_back(
      {{.text = "I pay.", .calls = {pay(17)}}, Answer::Trouble::cut, cut_at});
  sim.say("Pay invoice 17.");
  sim.run_until_idle();

  CHECK(sim.times_acted("pay") == 0);
  CHECK(sim.state().turn == 1);
  CHECK(sim.state().conversation.answer == "Done.");
}

TEST_CASE("an agent file can name a policy that a library user has registered") {
  register_policy("goldfish", [](const Situation&) {
    return Selection{.verbatim = 1, .at_once = true, .remnant = Remnant::nothing};
  });
  Story sim(replace_all(scripted_model, "[context]", "[context]\nmode = 'goldfish'") +
            scripted_tool("look", "effect = 'none'"));
  for (const char* result : {"first result", "second result"}) {
    sim.will_call({call_of("look")});
    sim.world.script.attempts.push_back({.result = {.output = result}});
  }
  sim.say("Look twice.");
  sim.run_until_idle();

  CHECK(sim.state().context.account.mode == "goldfish");
  CHECK_THAT(sim.last_request(),
             says("Look twice.") && says("second result") && !says("first result"));
}

TEST_CASE("a turn takes at most two commits") {
  constexpr int turns = 25;
  const Milliseconds latency = GENERATE(0, 1);
  Story sim(payer());
  sim.world.script.latency = [=] { return latency; };
  for (int invoice = 1; invoice < turns; ++invoice) {
    sim.will_call({pay(invoice)});
  }
  sim.say("Pay them all.");
  sim.run_until_idle();

  CHECK(sim.state().turn == turns);
  constexpr int to_begin = 1;  // The task is durable before the server is asked for its window.
  CHECK(sim.world.commits <= to_begin + (2 * turns));
}

}  // namespace perdure::sim
