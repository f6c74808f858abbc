#include "stories/story.hpp"

namespace perdure::sim {
namespace {

using enum Outcome;
using Outcomes = std::vector<Outcome>;

std::string payer(const std::string& keys = "") {
  return scripted_model + scripted_tool("pay", keys);
}

std::string payer_with_helper(const std::string& keys = "") {
  write_agent("helper", payer(keys));
  return payer(keys) + "[tools.helper]\nagent = 'helper.toml'\n";
}

const ProposedCall payment = call_of("pay", R"({"invoice": 17})");
const ProposedCall errand = call_of("helper", R"({"task": "Pay invoice 17."})");

void pay(Story& sim) {
  sim.will_call({payment});
  sim.say("Pay invoice 17.");
  sim.run_until_idle();
}

void choose_fork(Story& sim) { sim.choose(sim.lives().back()); }

Hold hold_of_only_call(const Story& sim) {
  const Session session = sim.state();
  REQUIRE(waiting_calls(session).size() == 1);
  return session.calls.open.front().hold;
}

}  // namespace

TEST_CASE("a fork does not pay again, though its parent is deleted and it has moved") {
  Story sim(payer());
  pay(sim);
  sim.fork(0);
  sim.delete_for_good();
  choose_fork(sim);
  sim.export_move();
  sim.import_bundle();

  pay(sim);

  CHECK(sim.times_acted("pay") == 1);
  CHECK(hold_of_only_call(sim) == Hold::other_branch);
}

TEST_CASE("a fork does not take a step's call that was open across a move for its own") {
  Story sim(scripted_tool("look", "effect = 'none'") + scripted_tool("pay", "approval = true") +
            "[[steps]]\nid = 'a'\ntool = 'look'\n[[steps]]\nid = 'b'\ntool = 'pay'\n");
  sim.resume();
  sim.run_until_call_is(CallState::running);
  sim.crash();
  sim.export_move();
  sim.import_bundle();
  sim.resume_until_idle();
  sim.decide(Approved{.call = waiting_calls(sim.state()).at(0)});
  sim.resume_until_idle();
  sim.fork(1);
  choose_fork(sim);

  sim.resume({.trust = true});
  sim.run_until_idle();

  CHECK(hold_of_only_call(sim) == Hold::other_branch);
}

TEST_CASE("of a fork and its parent that start the same payment at once, only one makes it") {
  Story sim(payer());
  sim.say("Wait.");
  sim.run_until_idle();
  sim.fork(1);
  // Both have decided to pay before either's commit is stored.
  sim.world.script.job_latency = [] { return 10; };
  sim.will_call({payment});
  sim.will_call({payment});
  for (Simulation::Life& life : sim.lives()) {
    sim.choose(life);
    sim.say("Pay invoice 17.");
    sim.run_until([&] {
      return std::ranges::count(sim.live().calls.open, CallState::running, &Call::state) > 0;
    });
    REQUIRE(sim.stored().calls.open.empty());
  }

  sim.run_all_until_idle();

  CHECK(sim.times_acted("pay") == 1);
}

TEST_CASE("a fork does not repeat a half-done payment that waits for a login") {
  Story sim(payer());
  sim.say("Wait.");
  sim.run_until_idle();
  sim.fork(1);
  sim.world.script.attempts = {asking(), lacking_login()};
  pay(sim);
  sim.decide(Answered{.call = waiting_calls(sim.state()).at(0), .text = "yes"});
  sim.resume_until_idle();
  REQUIRE(hold_of_only_call(sim) == Hold::login);
  choose_fork(sim);

  pay(sim);

  CHECK(sim.times_acted("pay") == 0);
  CHECK(hold_of_only_call(sim) == Hold::in_doubt);
}

TEST_CASE("a fork does not repeat a half-done payment whose question has been answered") {
  Story sim(payer());
  sim.say("Wait.");
  sim.run_until_idle();
  sim.fork(1);
  sim.world.script.attempts = {asking()};
  pay(sim);
  sim.decide(Answered{.call = waiting_calls(sim.state()).at(0), .text = "yes"});
  choose_fork(sim);

  pay(sim);

  CHECK(sim.times_acted("pay") == 0);
  CHECK(hold_of_only_call(sim) == Hold::in_doubt);
}

TEST_CASE("a payment that acts and then fails is found by its check, and not made again") {
  Story sim(payer("check = ['true']"));
  sim.world.script.attempts = {{.result = {.ending = ToolResult::Ending::failed}}};
  sim.will_call({payment});

  pay(sim);

  CHECK(sim.times_acted("pay") == 1);
  CHECK(sim.outcomes() == Outcomes{failed, succeeded});
}

TEST_CASE("a failed payment that is found after a move does not stand in for every later one") {
  Story sim(payer("check = ['true']"));
  sim.world.script.attempts = {{.result = {.ending = ToolResult::Ending::failed}}};
  pay(sim);
  sim.export_move();
  sim.import_bundle();
  pay(sim);
  REQUIRE(sim.times_acted("pay") == 1);

  pay(sim);

  CHECK(sim.times_acted("pay") == 2);
}

TEST_CASE("the result of an earlier payment does not spare a later, failed one its check") {
  Story sim(payer("key = ['invoice']\ncheck = ['true']"));
  const ProposedCall larger = call_of("pay", R"({"invoice": 17, "amount": 2})");
  const auto approve = [&] {
    sim.decide(Approved{.call = waiting_calls(sim.state()).at(0)});
    sim.resume_until_idle();
  };
  sim.world.script.attempts = {{}, {.result = {.ending = ToolResult::Ending::failed}}};
  for (const ProposedCall& call : {payment, larger, payment}) {
    sim.will_call({call});
  }
  sim.will_call({larger});
  sim.say("Pay invoice 17.");
  sim.run_until_idle();

  approve();
  approve();

  CHECK(sim.times_acted("pay") == 2);
}

TEST_CASE("a cancelled subagent tells of a payment that it found to have acted before it failed") {
  Story sim(payer_with_helper("check = ['true']"));
  sim.world.script.attempts = {{.result = {.ending = ToolResult::Ending::failed}}};
  for (const ProposedCall& call : {errand, payment, payment}) {
    sim.will_call({call});
  }
  sim.say("Have invoice 17 paid.");
  sim.run_until_call_is(CallState::running);
  const std::string helper = "first:" + sim.stored().calls.open.at(0).id;
  sim.run_until([&] {
    const Session& stored = sim.world.referees.of(helper).stored();
    return stored.turn == 2 && stored.conversation.phase == Phase::asking;
  });

  sim.cancel_subagent(helper);
  sim.crash();
  sim.resume_until_idle();

  CHECK(sim.outcomes() == Outcomes{unknown});
}

TEST_CASE("a parent gets the result of the payment that its subagent has made") {
  Story sim(payer_with_helper("key = ['invoice']"));
  sim.world.script.attempts = {{.result = {.output = "receipt 4711"}}};
  sim.will_call({errand});
  sim.will_call({payment});
  sim.will_say("Paid.");

  pay(sim);

  CHECK(sim.times_acted("pay") == 1);
  CHECK(sim.status() == Status::done);
  CHECK_THAT(sim.last_request(), says("receipt 4711"));
}

TEST_CASE("a payment that is settled while its subagent is stopped counts for the family") {
  const std::string key = "key = ['invoice']\n";
  write_agent("helper", scripted_tool("pay", key) +
                            "[[steps]]\nid = 'pay'\ntool = 'pay'\narguments = {invoice = 17}\n");
  Story sim(payer(key) + "[tools.helper]\nagent = 'helper.toml'\n");
  sim.world.script.attempts = {{.result = {.ending = ToolResult::Ending::lost}}};
  sim.will_call({errand});
  sim.say("Have invoice 17 paid.");
  sim.run_until_idle();
  const std::string helper = "first:" + sim.stored().calls.open.at(0).id;
  sim.settle_truthfully(sim.world.referees.of(helper).stored().calls.in_doubt.at(0).id);
  sim.will_call({payment});
  sim.will_say("Paid.");

  sim.resume_until_idle();

  CHECK(sim.times_acted("pay") == 1);
  CHECK(sim.status() == Status::done);
}

TEST_CASE("after a move, a subagent's payment does not hide its parent's later one from a fork") {
  Story sim(payer_with_helper());
  sim.will_call({errand});
  sim.will_call({payment});
  sim.will_say("Paid.");
  pay(sim);
  REQUIRE(sim.times_acted("pay") == 2);
  sim.export_move();
  sim.import_bundle();
  sim.fork(1);
  choose_fork(sim);

  pay(sim);

  CHECK(sim.times_acted("pay") == 2);
  CHECK(hold_of_only_call(sim) == Hold::other_branch);
}

TEST_CASE("a subagent's doubt moves with its parent, and holds that one's payment") {
  Story sim(payer_with_helper());
  sim.will_call({errand});
  sim.will_call({payment});
  sim.say("Have invoice 17 paid.");
  sim.run_until_tool_acts();
  sim.crash();
  sim.export_move();
  sim.import_bundle();
  sim.will_say("I cannot tell.");
  sim.will_call({payment});

  sim.resume_until_idle();

  CHECK(sim.times_acted("pay") == 1);
  CHECK(sim.outcomes() == Outcomes{unknown});
  CHECK(hold_of_only_call(sim) == Hold::in_doubt);
}

}  // namespace perdure::sim
