#include "state/plan.hpp"
#include "state/template.hpp"
#include "state/window.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

using Names = std::vector<std::string>;
using Spans = std::vector<Span>;

Step step(const std::string& id, Names needs = {}) { return {.id = id, .needs = std::move(needs)}; }

Names ready_ids(const Plan& plan) {
  Names ids;
  for (const Step* ready : ready_steps(plan)) {
    ids.push_back(ready->id);
  }
  return ids;
}

std::string shell_command(const std::string& written, const std::string& value) {
  const Tool shell{.name = "shell", .parameters = "{}", .kind = ToolKind::workspace};
  const std::string arguments = expand_arguments(serialize(Json::Object{{"command", written}}),
                                                 shell, {{.name = "v", .value = serialize(value)}});
  return parse_stored_json(arguments)["command"].text();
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

TEST_CASE("a template takes each value once, and leaves other braces alone") {
  const Variables variables = {{.name = "a", .value = R"("{{b}}")"}, {.name = "b", .value = "[1]"}};
  CHECK(expand("{{a}} {{ b }} {{{b}}}", variables) == "{{b}} [1] {[1]}");
  CHECK(expand(R"(\{{a}} {{"x": 1}} {{c}} {{)", variables) == R"({{a}} {{"x": 1}} {{c}} {{)");
  CHECK(placeholders(R"({{a}} \{{b}} {{ 名前 }} {{two words}})") == Names{"a", "名前"});
}

TEST_CASE("an argument that is one placeholder takes the schema's type, and keeps its digits") {
  const Tool tool{.parameters =
                      R"({"properties": {"n": {"type": "integer"}, "s": {"type": "string"}}})"};
  const Variables variables = {variable_from_output("big", "18446744073709551617\n"),
                               variable_from_output("list", "[1.10]")};
  CHECK(expand_arguments(R"({"n": "{{big}}", "s": "{{list}}", "x": ["{{list}}", "#{{big}}"]})",
                         tool, variables) ==
        R"({"n":18446744073709551617,"s":"[1.10]","x":[[1.10],"#18446744073709551617"]})");
}

TEST_CASE("in a shell command a value is data, within any quotes") {
  const std::string value = "it's \"$(date)\"; `date`";
  const std::string assignment = R"(perdure_1='it'\''s "$(date))"
                                 R"("; `date`'; )";
  const std::string word = R"(${perdure_1+"$perdure_1"})";
  CHECK(shell_command("echo {{v}}", value) == assignment + "echo " + word);
  CHECK(shell_command(R"(echo "a {{v}}")", value) == assignment + "echo \"a " + word + "\"");
  CHECK(shell_command("echo 'a {{v}}'", value) == assignment + "echo 'a '" + word + "''");
  CHECK(shell_command(R"(echo \" "'" {{v}})", value) == assignment + R"(echo \" "'" )" + word);
}

TEST_CASE("in a shell command a dollar sign before a value stays a dollar sign") {
  const std::string word = R"(${perdure_1+"$perdure_1"})";
  CHECK(shell_command("echo ${{v}}", "5") == R"(perdure_1=5; echo \$)" + word);
  CHECK(shell_command(R"(echo "${{v}}")", "5") == R"(perdure_1=5; echo "\$)" + word + '"');
  CHECK(shell_command(R"(echo \${{v}})", "5") == R"(perdure_1=5; echo \$)" + word);
  CHECK(shell_command("echo '${{v}}'", "5") == "perdure_1=5; echo '$'" + word + "''");
  CHECK(shell_command("echo $${{v}}", "5") == "perdure_1=5; echo $$" + word);
}

TEST_CASE("folds that touch are merged, and take their messages and stand-ins with them") {
  Window window{.gathered = {.knowledge = "known"}};
  for (Seq seq = 1; seq <= 10; ++seq) {
    window.messages.push_back({.seq = seq});
  }
  fold(window, {.spans = {{7, 8}, {2, 3}}, .stand_in = StandIn{.at = 7, .text = "old"}}, 11);
  CHECK(spans_outside(window.folded, {1, 10}) == Spans{{1, 1}, {4, 6}, {9, 10}});
  CHECK(spans_outside(window.folded, {1, 5}) == Spans{{1, 1}, {4, 5}});

  fold(window, {.spans = {{4, 7}}, .stand_in = StandIn{.at = 4, .text = "new"}}, 12);
  CHECK(window.folded == Spans{{2, 8}});
  CHECK(window.messages.size() == 3);

  fold(window, {.spans = {{4, 3}}, .stand_in = StandIn{.at = 4, .text = "newer"}}, 13);
  CHECK(window.folded == Spans{{2, 8}});
  CHECK(window.inserts == std::vector{Insert{.at = 4, .source = 13, .text = "newer"}});
  CHECK(window.gathered.knowledge == "known");
}

TEST_CASE("a clip at any limit falls between characters, and says where to read on") {
  for (const std::string shift : {"", "a", "ab", "abc"}) {
    const std::string text = shift + "😀😀😀😀😀😀😀😀" + shift;
    CHECK(clip(text, text.size(), 7) == text);
    for (std::size_t limit = 0; limit < text.size(); ++limit) {
      const std::string clipped = clip(text, limit, 7);
      const std::string start = clipped.substr(0, clipped.find('\n'));
      const std::string end = clipped.substr(clipped.rfind('\n') + 1);
      CAPTURE(clipped);
      CHECK(is_utf8(clipped));
      CHECK((text.starts_with(start) && text.ends_with(end)));
      CHECK(start.size() + end.size() <= limit);
      CHECK_THAT(clipped, says(R"({"ref": 7, "offset": )" + std::to_string(start.size()) + "}"));
    }
  }
  CHECK(clip("a\xFF", 10, 1) == "a\uFFFD");
}

}  // namespace perdure
