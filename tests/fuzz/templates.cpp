// An input is a line {"variables": {...}, "parameters": SCHEMA, "arguments": ...}, then a template.

#include <algorithm>

#include <fmt/format.h>

#include "state/definition/memory.hpp"
#include "state/definition/template.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "target.hpp"

namespace perdure {
namespace {

constexpr char mark = '\x01';

// The same variables, each with its name between marks as its value.
Variables marked(Variables variables) {
  for (Variable& variable : variables) {
    variable.value = serialize(mark + variable.name + mark);
  }
  return variables;
}

// Replaces each marked name with what `spell` makes of its value, and does not look at that again.
std::string filled(std::string_view text, const Variables& variables,
                   std::string (*spell)(std::string_view)) {
  std::string result;
  for (std::size_t at = text.find(mark); at != std::string_view::npos; at = text.find(mark)) {
    const std::size_t end = text.find(mark, at + 1);
    const Variable* variable = find_variable(variables, text.substr(at + 1, end - at - 1));
    PERDURE_CHECK(variable != nullptr);
    result.append(text.substr(0, at)).append(spell(as_text(parse_stored_json(variable->value))));
    text.remove_prefix(end + 1);
  }
  return result.append(text);
}

void check_text(const std::string& text, const Variables& variables) {
  PERDURE_CHECK(expand(text, {}).text == replace_all(text, "\\{{", "{{"));
  PERDURE_CHECK(expand(replace_all(text, "{{", "\\{{"), variables).text == text);

  const std::string with_marks = expand(text, marked(variables)).text;
  const auto is_set = [&](const std::string& name) {
    return find_variable(variables, name) != nullptr;
  };
  PERDURE_CHECK(std::ranges::count(with_marks, mark) ==
                2 * std::ranges::count_if(placeholders(text), is_set));
  PERDURE_CHECK(expand(text, variables).text ==
                filled(with_marks, variables, [](std::string_view v) { return std::string(v); }));
}

// Values are only ever the quoted right sides of the assignments that a command starts with.
void check_shell(const std::string& text, const Variables& variables) {
  const auto command = [&](const Variables& values) {
    const Tool shell{.name = "shell", .parameters = "{}", .kind = ToolKind::workspace};
    const std::string arguments = serialize(Json::Object{{"command", text}});
    return parse_stored_json(expand_arguments(arguments, shell, values).text)["command"].text();
  };
  std::string assignments;
  int count = 0;
  for (const std::string& name : placeholders(to_utf8(text))) {
    if (find_variable(variables, name) != nullptr) {
      assignments += fmt::format("perdure_{0}='{1}{2}{1}'; ", ++count, mark, name);
    }
  }
  const std::string with_marks = command(marked(variables));
  PERDURE_CHECK(with_marks.starts_with(assignments));
  PERDURE_CHECK(command(variables) ==
                filled(replace_all(assignments, "'", ""), variables, shell_quote) +
                    with_marks.substr(assignments.size()));
}

// No value can add a part to a scope.
void check_as_scope(const std::string& text, const Variables& variables) {
  if (!check_scope_template(text)) {
    PERDURE_CHECK(std::ranges::count(expand_scope(text, variables), ':') ==
                  std::ranges::count(text, ':'));
  }
}

// Only strings change.
void check_shape(const Json& written, const Json& expanded) {
  if (written.is_string()) {
    return;
  }
  PERDURE_CHECK(written.digits() == expanded.digits() && written.is_true() == expanded.is_true());
  PERDURE_CHECK(written.items().size() == expanded.items().size());
  PERDURE_CHECK(std::ranges::equal(written.members(), expanded.members(), {}, &Json::Member::key,
                                   &Json::Member::key));
  for (std::size_t i = 0; i < written.items().size(); ++i) {
    check_shape(written.items()[i], expanded.items()[i]);
  }
  for (std::size_t i = 0; i < written.members().size(); ++i) {
    check_shape(written.members()[i].value, expanded.members()[i].value);
  }
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string_view first = input.substr(0, input.find('\n'));
  const Json setting = parse_json(first).value_or(Json());
  Variables variables;
  for (const auto& [name, value] : setting["variables"].members()) {
    if (is_variable_name(name)) {
      assign(variables, {{name, serialize(value)}});
    }
  }

  std::string text(trim(input.substr(first.size())));
  std::erase(text, mark);
  // Marks stand for whole variables, and cannot show where a part of one goes.
  const auto leads_inside = [&](const std::string& path) {
    const Variable* variable = variable_of(path, variables);
    return variable != nullptr && variable->name != path;
  };
  if (std::ranges::none_of(placeholders(to_utf8(text)), leads_inside)) {
    check_text(text, variables);
    check_shell(text, variables);
  }
  check_as_scope(text, variables);

  const Tool tool{.parameters = serialize(setting["parameters"])};
  const Json& arguments = setting["arguments"];
  check_shape(arguments,
              parse_stored_json(expand_arguments(serialize(arguments), tool, variables).text));
}

}  // namespace perdure
