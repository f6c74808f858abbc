#include "state/definition/template.hpp"

#include "support/json.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

using Names = std::vector<std::string>;

std::string shell_command(const std::string& written, const std::string& value) {
  const Tool shell{.name = "shell", .parameters = "{}", .kind = ToolKind::workspace};
  const std::string arguments = expand_arguments(serialize(Json::Object{{"command", written}}),
                                                 shell, {{.name = "v", .value = serialize(value)}});
  return parse_stored_json(arguments)["command"].text();
}

}  // namespace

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

}  // namespace perdure
