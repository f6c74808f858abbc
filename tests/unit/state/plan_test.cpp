#include "state/definition/plan.hpp"

#include "testing.hpp"

namespace perdure {
namespace {

using Names = std::vector<std::string>;

Step step(const std::string& id, Names needs = {}) { return {.id = id, .needs = std::move(needs)}; }

Names ready_ids(const Plan& plan) {
  Names ids;
  for (const Step* ready : ready_steps(plan)) {
    ids.push_back(ready->id);
  }
  return ids;
}

}  // namespace

TEST_CASE("a step is ready once all that it needs is done") {
  Plan plan;
  add_steps(plan, {step("c", {"a", "b"}), step("a"), step("b")});
  CHECK(ready_ids(plan) == Names{"a", "b"});

  complete(plan, "a", "", 1);
  CHECK_THAT(check_completion(plan, "c").value(), says("needs b to be done"));
  CHECK_THAT(check_completion(plan, "a").value(), says("already done"));
  CHECK_THAT(check_completion(plan, "x").value(), says("the open steps are: c, b"));

  complete(plan, "b", "", 2);
  CHECK(ready_ids(plan) == Names{"c"});
}

TEST_CASE("a plan that could never be finished is refused with the reason") {
  Plan plan;
  add_steps(plan, {step("fetch"), step("pay", {"fetch"})});
  const auto refusal = [&](const std::vector<Step>& steps) {
    return check_steps(plan, steps).value_or("");
  };
  CHECK_THAT(refusal({step("fetch", {"pay"})}), says("fetch -> pay -> fetch"));
  CHECK_THAT(refusal({step("a", {"a"})}), says("a -> a"));
  CHECK_THAT(refusal({step("a", {"fetc"})}), says("did you mean 'fetch'?"));
  CHECK_THAT(refusal({step("a"), step("a")}), says("two steps"));
  CHECK_THAT(refusal({step(" ")}), says("id must have"));
  CHECK(refusal({step("pay"), step("fetch", {"pay"})}).empty());
}

TEST_CASE("old done steps are retired unless needed, and never come back") {
  Plan plan;
  add_steps(plan, {step("last", {"1"})});
  for (Seq seq = 1; seq <= 100; ++seq) {
    add_steps(plan, {step(std::to_string(seq))});
    complete(plan, std::to_string(seq), "result", seq);
  }
  CHECK(plan.steps.size() < 30);
  CHECK(find_step(plan, "1") != nullptr);
  CHECK(find_step(plan, "2") == nullptr);
  CHECK_THAT(check_steps(plan, {step("2")}).value(), says("already done"));
  CHECK_FALSE(check_steps(plan, {step("new", {"2"})}));
}

}  // namespace perdure
