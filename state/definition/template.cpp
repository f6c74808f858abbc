#include "state/definition/template.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/core.h>

#include "support/error.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct Piece {
  std::string_view written;
  std::string_view name;  // Empty for literal text.
};

std::vector<Piece> split(std::string_view text) {
  constexpr std::size_t longest_placeholder = 100;
  std::vector<Piece> pieces;
  std::size_t literal = 0;
  for (std::size_t at = text.find("{{"); at != std::string_view::npos; at = text.find("{{", at)) {
    const std::size_t close = text.substr(at, longest_placeholder).find("}}");
    const std::string_view name =
        close == std::string_view::npos ? "" : trim(text.substr(at + 2, close - 2));
    if (at > 0 && text[at - 1] == '\\') {
      pieces.push_back({text.substr(literal, at - 1 - literal)});
      literal = at;
      at += 2;
    } else if (is_variable_name(name)) {
      pieces.push_back({text.substr(literal, at - literal)});
      pieces.push_back({text.substr(at, close + 2), name});
      literal = at += close + 2;
    } else {
      ++at;
    }
  }
  pieces.push_back({text.substr(literal)});
  std::erase_if(pieces, [](const Piece& piece) { return piece.written.empty(); });
  return pieces;
}

std::string text_of(const Variable& variable) { return as_text(parse_stored_json(variable.value)); }

// A short template can name a long value any number of times.
void refuse_huge_values(const std::vector<std::string>& names, const Variables& variables) {
  constexpr std::size_t max_bytes = std::size_t{64} << 20U;
  std::size_t bytes = 0;
  for (const std::string& name : names) {
    const Variable* variable = find_variable(variables, name);
    if (bytes += variable == nullptr ? 0 : variable->value.size(); bytes > max_bytes) {
      throw bad_input(fmt::format(
          "the values in a template hold at most 64 MiB, and '{}' goes past that", name));
    }
  }
}

// Where a shell stands after some text.
struct Quoting {
  std::string open;           // Quotes and parentheses; the innermost comes last.
  bool after_dollar = false;  // The text ends in a $ that would join what follows.
};

void track_quotes(std::string_view text, Quoting& quoting) {
  std::string& open = quoting.open;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char inside = open.empty() ? '(' : open.back();
    const char c = text[i];
    const bool after_dollar = std::exchange(quoting.after_dollar, false);
    if (c == '\\' && inside != '\'') {
      ++i;
    } else if (c == '$' && inside != '\'') {
      quoting.after_dollar = !after_dollar;  // $$ is whole.
    } else if (!open.empty() && c == (inside == '(' ? ')' : inside)) {
      open.pop_back();
    } else if (inside == '(' ? c == '\'' || c == '"' || c == '(' : c == '(' && after_dollar) {
      open += c;
    }
  }
}

// Values go into shell variables, and the command refers to those. Misjudging the quotes around a
// placeholder can then garble a value, but cannot run it.
std::string expand_shell_command(std::string_view text, const Variables& variables) {
  std::string assignments;
  std::string command;
  Quoting quoting;
  int count = 0;
  for (const Piece& piece : split(text)) {
    const Variable* variable = find_variable(variables, piece.name);
    if (variable == nullptr) {
      command += piece.written;
      track_quotes(piece.written, quoting);
      continue;
    }
    assignments += fmt::format("perdure_{}={}; ", ++count, shell_quote(text_of(*variable)));
    if (std::exchange(quoting.after_dollar, false)) {
      command.insert(command.end() - 1, '\\');  // In ${{price}}, it is the sign of a currency.
    }
    // This form is one word both inside and outside double quotes.
    command += fmt::format(R"({1}${{perdure_{0}+"$perdure_{0}"}}{1})", count,
                           quoting.open.ends_with('\'') ? "'" : "");
  }
  return assignments + command;
}

Json as_type(const Json& value, const std::string& type) {
  if (type == "string") {
    return as_text(value);
  }
  return !type.empty() && value.is_string() ? parse_json(value.text()).value_or(value) : value;
}

Json expand_value(const Json& value, const Json& schema, const Variables& variables) {
  if (value.is_string()) {
    const std::vector<Piece> pieces = split(value.text());
    const Variable* whole = pieces.size() == 1 ? find_variable(variables, pieces[0].name) : nullptr;
    return whole != nullptr ? as_type(parse_stored_json(whole->value), schema["type"].text())
                            : expand(value.text(), variables);
  }
  if (value.is_array()) {
    Json::Array items;
    for (const Json& item : value.items()) {
      items.push_back(expand_value(item, schema["items"], variables));
    }
    return items;
  }
  if (value.is_object()) {
    Json::Object members;
    for (const auto& [key, member] : value.members()) {
      members.push_back({key, expand_value(member, schema["properties"][key], variables)});
    }
    return members;
  }
  return value;
}

void collect_placeholders(const Json& value, std::vector<std::string>& names) {
  std::ranges::move(placeholders(value.text()), std::back_inserter(names));
  for (const Json& item : value.items()) {
    collect_placeholders(item, names);
  }
  for (const Json::Member& member : value.members()) {
    collect_placeholders(member.value, names);
  }
}

}  // namespace

std::vector<std::string> placeholders(std::string_view text) {
  std::vector<std::string> names;
  for (const Piece& piece : split(text)) {
    if (!piece.name.empty()) {
      names.emplace_back(piece.name);
    }
  }
  return names;
}

std::vector<std::string> argument_placeholders(std::string_view arguments) {
  std::vector<std::string> names;
  if (!arguments.empty()) {
    collect_placeholders(parse_stored_json(arguments), names);
  }
  return names;
}

std::string expand(std::string_view text, const Variables& variables) {
  refuse_huge_values(placeholders(text), variables);
  std::string expanded;
  for (const Piece& piece : split(text)) {
    const Variable* variable = find_variable(variables, piece.name);
    expanded += variable != nullptr ? text_of(*variable) : std::string(piece.written);
  }
  return expanded;
}

std::string expand_arguments(std::string_view arguments, const Tool& tool,
                             const Variables& variables) {
  refuse_huge_values(argument_placeholders(arguments), variables);
  const Json written = parse_stored_json(arguments);
  Json expanded = expand_value(written, parse_stored_json(tool.parameters), variables);
  if (tool.kind == ToolKind::workspace && tool.name == "shell" && written["command"].is_string()) {
    expanded.set("command", expand_shell_command(written["command"].text(), variables));
  }
  return serialize(expanded);
}

std::vector<std::string> placeholders_of(const Definition& definition) {
  std::vector<std::string> names = placeholders(definition.agent.role.text);
  for (const Step& step : definition.steps) {
    std::ranges::move(placeholders(step.goal), std::back_inserter(names));
    std::ranges::move(argument_placeholders(step.arguments), std::back_inserter(names));
  }
  return names;
}

std::vector<std::string> scope_placeholders(const Agent& agent) {
  std::vector<std::string> names = placeholders(join(scope_templates(agent.memory), " "));
  for (const Subagent& subagent : agent.subagents) {
    std::ranges::move(scope_placeholders(subagent.definition.agent), std::back_inserter(names));
  }
  return names;
}

}  // namespace perdure
