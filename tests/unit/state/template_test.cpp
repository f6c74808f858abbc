#include "state/definition/template.hpp"

#include "support/json.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

using Names = std::vector<std::string>;

std::string shell_command(const std::string& written, const std::string& value) {
  const Tool shell{.name = "shell", .parameters = "{}", .kind = ToolKind::workspace};
  const std::string arguments = expand_arguments(serialize(Json::Object{{"command", written}}),
                                                 shell, {{.name = "v", .value = serialize(value)}})
                                    .text;
  return parse_stored_json(arguments)["command"].text();
}

}  // namespace

TEST_CASE("a template takes each value once, and leaves other braces alone") {
  const Variables variables = {{.name = "a", .value = R"("{{b}}")"}, {.name = "b", .value = "[1]"}};
  CHECK(expand("{{a}} {{ b }} {{{b}}}", variables).text == "{{b}} [1] {[1]}");
  CHECK(expand(R"(\{{a}} {{"x": 1}} {{c}} {{)", variables).text == R"({{a}} {{"x": 1}} {{c}} {{)");
  CHECK(placeholders(R"({{a}} \{{b}} {{ 名前 }} {{two words}})") == Names{"a", "名前"});
}

TEST_CASE("a path leads into a value, from the longest name that starts it") {
  const Variables variables = {{"r", R"({"lines": [{"sku": "A"}], "a b": 1.10, "x": {"y": 1}})"},
                               {"r.x", R"({"y": 2})"},
                               {"text", R"("{\"id\": 7}")"}};
  CHECK(expand(R"({{r.lines[0].sku}} {{r["a b"]}} {{r.x.y}} {{text.id}})", variables).text ==
        "A 1.10 2 7");
  CHECK(expand("{{r.x.y}}", variables, {{"r", R"({"x": {"y": 3}})"}}).text == "3");
  CHECK(expand_json(R"(["{{r.lines}}"])", variables).text == R"([[{"sku":"A"}]])");

  const auto why = [&](const char* text) { return expand(text, variables).unfilled.value_or(""); };
  CHECK(why("{{r.lines[1]}}") == "{{r.lines[1]}} cannot be filled: r.lines has 1 item");
  CHECK(why("{{r.line}}").ends_with("r has no 'line'; did you mean 'lines'?"));
  CHECK(why("{{r.lines.sku}}").ends_with("takes an index such as [0]"));
  CHECK(why("{{r.lines[0].sku.x}}").ends_with(R"(is "A", which has no parts)"));
  CHECK(why("{{rr.lines}}").ends_with("the variable 'rr' has no value"));
}

TEST_CASE("an argument that is one placeholder takes the schema's type, and keeps its digits") {
  const Tool tool{.parameters =
                      R"({"properties": {"n": {"type": "integer"}, "s": {"type": "string"}}})"};
  const Variables variables = {variable_from_output("big", "18446744073709551617\n"),
                               variable_from_output("list", "[1.10]")};
  CHECK(expand_arguments(R"({"n": "{{big}}", "s": "{{list}}", "x": ["{{list}}", "#{{big}}"]})",
                         tool, variables)
            .text ==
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

}  // namespace perdure
