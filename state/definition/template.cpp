#include "state/definition/template.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/format.h>

#include "support/error.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct Piece {
  std::string_view written;
  std::string_view path;  // Empty for literal text.
};

std::vector<Piece> split(std::string_view text) {
  std::vector<Piece> pieces;
  std::size_t literal = 0;
  for (std::size_t at = text.find("{{"); at != std::string_view::npos; at = text.find("{{", at)) {
    const std::size_t close = text.substr(at, longest_placeholder).find("}}");
    const std::string_view path =
        close == std::string_view::npos ? "" : trim(text.substr(at + 2, close - 2));
    if (at > 0 && text[at - 1] == '\\') {
      pieces.push_back({text.substr(literal, at - 1 - literal)});
      literal = at;
      at += 2;
    } else if (is_path(path)) {
      pieces.push_back({text.substr(literal, at - literal)});
      pieces.push_back({text.substr(at, close + 2), path});
      literal = at += close + 2;
    } else {
      ++at;
    }
  }
  pieces.push_back({text.substr(literal)});
  std::erase_if(pieces, [](const Piece& piece) { return piece.written.empty(); });
  return pieces;
}

// Gives the values of one template's placeholders, and remembers the first that has none.
class Filler {
 public:
  Filler(const Variables& variables, const Variables& local) : finder_(variables, local) {}

  // Null for literal text too.
  const Json* value_of(const Piece& piece) {
    if (piece.path.empty()) {
      return nullptr;
    }
    PathFinder::Found found = bytes_ > max_bytes ? PathFinder::Found() : finder_.find(piece.path);
    if (found.value != nullptr) {
      bytes_ += as_text(*found.value).size();
    }
    if (bytes_ > max_bytes) {
      found = {.fault = "the values in a template hold at most 64 MiB"};
    }
    if (found.value == nullptr && !unfilled_) {
      unfilled_ = fmt::format("{} cannot be filled: {}", piece.written, found.fault);
    }
    return found.value;
  }

  [[nodiscard]] Expansion result(std::string text) const { return {std::move(text), unfilled_}; }

 private:
  // A short template can name a long value any number of times.
  static constexpr std::size_t max_bytes = std::size_t{64} << 20U;

  PathFinder finder_;
  std::size_t bytes_ = 0;
  Refusal unfilled_;
};

std::string expand_text(std::string_view text, Filler& filler) {
  std::string expanded;
  for (const Piece& piece : split(text)) {
    const Json* value = filler.value_of(piece);
    expanded += value != nullptr ? as_text(*value) : std::string(piece.written);
  }
  return expanded;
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
std::string expand_shell_command(std::string_view text, Filler& filler) {
  std::string assignments;
  std::string command;
  Quoting quoting;
  int count = 0;
  for (const Piece& piece : split(text)) {
    const Json* value = filler.value_of(piece);
    if (value == nullptr) {
      command += piece.written;
      track_quotes(piece.written, quoting);
      continue;
    }
    assignments += fmt::format("perdure_{}={}; ", ++count, shell_quote(as_text(*value)));
    if (std::exchange(quoting.after_dollar, false)) {
      command.insert(command.end() - 1, '\\');  // In ${{price}}, it is the sign of a currency.
    }
    // This form is one word both inside and outside double quotes.
    command += fmt::format(R"({1}${{perdure_{0}+"$perdure_{0}"}}{1})", count,
                           quoting.open.ends_with('\'') ? "'" : "");
  }
  return assignments + command;
}

// A null stays one, for the schema to refuse: as text, it would pass for a name or an id.
Json as_type(const Json& value, const std::string& type) {
  if (type == "string" && !value.is_null()) {
    return as_text(value);
  }
  return !type.empty() && value.is_string() ? parse_json(value.text()).value_or(value) : value;
}

Json expand_value(const Json& value, const Json& schema, Filler& filler) {
  if (value.is_string()) {
    const std::vector<Piece> pieces = split(value.text());
    const Json* whole = pieces.size() == 1 ? filler.value_of(pieces[0]) : nullptr;
    return whole != nullptr ? as_type(*whole, schema["type"].text())
                            : expand_text(value.text(), filler);
  }
  if (value.is_array()) {
    Json::Array items;
    for (const Json& item : value.items()) {
      items.push_back(expand_value(item, schema["items"], filler));
    }
    return items;
  }
  if (value.is_object()) {
    Json::Object members;
    for (const auto& [key, member] : value.members()) {
      members.push_back({key, expand_value(member, schema["properties"][key], filler)});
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
    if (!piece.path.empty()) {
      names.emplace_back(piece.path);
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

Expansion expand(std::string_view text, const Variables& variables, const Variables& local) {
  Filler filler(variables, local);
  return filler.result(expand_text(text, filler));
}

Expansion expand_json(std::string_view json, const Variables& variables, const Variables& local) {
  return expand_arguments(json, {.parameters = "{}"}, variables, local);
}

Expansion expand_arguments(std::string_view arguments, const Tool& tool, const Variables& variables,
                           const Variables& local) {
  Filler filler(variables, local);
  const Json written = parse_stored_json(arguments);
  Json expanded = expand_value(written, parse_stored_json(tool.parameters), filler);
  if (tool.kind == ToolKind::workspace && tool.name == "shell" && written["command"].is_string()) {
    expanded.set("command", expand_shell_command(written["command"].text(), filler));
  }
  return filler.result(serialize(expanded));
}

Variables values_at(const std::vector<std::string>& paths, const Variables& variables) {
  PathFinder finder(variables, variables);
  Variables values;
  for (const std::string& path : paths) {
    if (const Json* value = finder.find(path).value) {
      assign(values, {{path, serialize(*value)}});
    }
  }
  return values;
}

bool uses_variable(const std::vector<std::string>& paths, std::string_view name) {
  return std::ranges::any_of(paths, [&](const std::string& path) { return starts_at(path, name); });
}

std::vector<std::string> undo_placeholders(const Step& step) {
  std::vector<std::string> paths = argument_placeholders(step.undo.arguments);
  std::erase_if(paths, [&](const std::string& path) {
    return starts_at(path, "result") || (step.for_each.empty() && starts_at(path, step.save_as));
  });
  return paths;
}

std::vector<std::string> item_placeholders(const Step& step) {
  std::vector<std::string> paths = argument_placeholders(step.when ? step.when->value : "");
  std::ranges::move(argument_placeholders(step.arguments), std::back_inserter(paths));
  std::ranges::move(undo_placeholders(step), std::back_inserter(paths));
  if (!step.for_each.empty()) {
    std::erase_if(paths, [](const std::string& path) { return starts_at(path, "item"); });
  }
  return paths;
}

std::vector<std::string> step_placeholders(const Step& step) {
  std::vector<std::string> paths = argument_placeholders(step.for_each);
  std::ranges::move(item_placeholders(step), std::back_inserter(paths));
  return paths;
}

std::vector<std::string> placeholders_of(const Definition& definition) {
  std::vector<std::string> names = placeholders(definition.agent.role.text);
  for (const Step& step : definition.steps) {
    std::ranges::move(placeholders(step.goal), std::back_inserter(names));
    std::ranges::move(step_placeholders(step), std::back_inserter(names));
  }
  return names;
}

std::vector<std::string> scope_placeholders(const Agent& agent) {
  std::vector<std::string> names = placeholders(join(scope_templates(agent.memory), " "));
  if (agent.memory.writes_per_user) {
    names.emplace_back("user");
  }
  for (const Subagent& subagent : agent.subagents) {
    std::ranges::move(scope_placeholders(subagent.definition.agent), std::back_inserter(names));
  }
  return names;
}

}  // namespace perdure
