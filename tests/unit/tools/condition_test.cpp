#include "tools/schema/condition.hpp"

#include "testing.hpp"
#include "tools/allow.hpp"

namespace perdure {
namespace {

// "yes", "no" or "fault".
std::string verdict(const std::string& keywords, const std::string& value) {
  const Condition condition =
      condition_from(parse_stored_json(R"({"value": "{{v}}", )" + keywords + "}"));
  const Evaluation evaluation = evaluate(condition, {{"v", value}});
  if (evaluation.fault) {
    return "fault";
  }
  return evaluation.holds ? "yes" : "no";
}

}  // namespace

TEST_CASE("a condition reads text as the type that its keywords are about") {
  CHECK(verdict(R"("maximum": 100)", "100") == "yes");
  CHECK(verdict(R"("maximum": 100)", "100.000000000000000001") == "no");
  CHECK(verdict(R"("maximum": 100)", R"("500")") == "no");
  CHECK(verdict(R"("maximum": 100)", R"("50")") == "yes");
  CHECK(verdict(R"("type": "number", "minimum": 100)", R"("5e2")") == "yes");
  CHECK(verdict(R"("const": true)", R"("True")") == "yes");
  CHECK(verdict(R"("enum": [1, 2])", R"("2.0")") == "yes");
  CHECK(verdict(R"("const": "7")", R"("007")") == "no");
  CHECK(verdict(R"("const": "ok")", "null") == "no");
  CHECK(verdict(R"("type": "null")", "5") == "no");
  CHECK(verdict(R"("contains": {"const": "a"})", R"(["b", "a"])") == "yes");
  CHECK(verdict(R"("oneOf": [{"minimum": 1}, {"minimum": 2}])", "3") == "no");
}

TEST_CASE("a value of another type neither meets a condition nor fails it, at any depth") {
  for (const char* value : {R"("1,500")", R"("")", "null", "true", "[500]", R"({"n": 500})"}) {
    CHECK(verdict(R"("maximum": 100)", value) == "fault");
    CHECK(verdict(R"("type": "number", "minimum": 100)", value) == "fault");
    CHECK(verdict(R"("not": {"maximum": 100})", value) == "fault");
    CHECK(verdict(R"("items": {"maximum": 100})", std::string("[1, ") + value + "]") == "fault");
  }
  CHECK(verdict(R"("const": "123")", "123") == "fault");
  CHECK(verdict(R"("const": true)", "1") == "fault");
  CHECK(verdict(R"("pattern": "^prod")", R"(["prod"])") == "fault");
  CHECK(verdict(R"("properties": {"n": {"maximum": 1}})", "{}") == "fault");
  CHECK(verdict(R"("pattern": "^(a+)+$")", '"' + std::string(60, 'a') + "b\"") == "fault");

  CHECK(verdict(R"("anyOf": [{"type": "null"}, {"maximum": 1}])", "null") == "yes");
  CHECK(verdict(R"("required": ["n"], "properties": {"n": {"maximum": 1}})", "{}") == "no");
}

TEST_CASE("allow matches a single command, word by word") {
  const std::vector<std::string> allow = {"git status", "git diff *", "cat docs/*.md"};
  for (const char* command :
       {"git status", " git \t'status'\n", "git diff", "git diff HEAD~1 -- *.cpp",
        R"(git diff -S'a; $(b)' "c | d" é)", "cat docs/a.md"}) {
    INFO(command);
    CHECK(is_allowed(allow, command));
  }
  for (const char* command : {"",
                              "git",
                              "git status -s",
                              "git difftool",
                              "'git diff' a",
                              "A=1 git status",
                              "git diff; a",
                              "git diff && a",
                              "git diff | a",
                              "git diff & a",
                              "git diff\na",
                              "git diff \\\na",
                              "git diff > a",
                              "git diff <(a)",
                              "git diff $(a)",
                              "git diff `a`",
                              "git diff $A",
                              "git diff \"$(a)\"",
                              "git diff \"`a`\"",
                              R"(git diff "\" '"; a #')",
                              R"(git diff \'; a \')",
                              "git diff #'\na\n'",
                              "git diff {a,b}",
                              "git diff ~",
                              "git diff 'a",
                              "git statu?",
                              "cat docs/../a.md",
                              "cat docs/a b.md"}) {
    INFO(command);
    CHECK_FALSE(is_allowed(allow, command));
  }
}

}  // namespace perdure
