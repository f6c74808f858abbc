#include "runtime/models/protocols/call_formats.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "runtime/models/protocols/wire.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::size_t longest_tag = 48;
constexpr std::size_t longest_opening = 200;

// Tags that only say that calls follow.
constexpr auto wrappers = std::to_array<std::string_view>(
    {"<tool_call>", "<tool_calls>", "<function_call>", "<function_calls>", "<TOOLCALL>",
     "<minimax:tool_call>", "<seed:tool_call>", "[TOOL_CALLS]", "[TOOL_REQUEST]", "functools"});

// How the other tags that open a call begin.
constexpr auto tag_starts = std::to_array<std::string_view>(
    {"<function=", "<invokename=", "<|tool_call", "<|python_tag|>", "<|python_start|>", "<｜tool",
     "<|channel|>commentary", "<|start|>assistant<|channel|>commentary"});

constexpr auto json_starts = std::to_array<std::string_view>(
    {R"({"name")", "{'name'", R"({"arguments")", R"({"parameters")", R"({"tool)", R"({"function")",
     R"({"type":"function")", R"({"id":"call)"});

bool is_name_part(char c) { return is_alphanumeric(c) || c == '_' || c == '-'; }

// Reads a text from its start. Each function first passes over white space.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  [[nodiscard]] bool sees(std::string_view token) const { return ahead().starts_with(token); }

  bool take(std::string_view token) {
    if (!sees(token)) {
      return false;
    }
    rest_ = ahead().substr(token.size());
    return true;
  }

  std::string_view take_while(bool (*belongs)(char)) {
    rest_ = ahead();
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, belongs));
    rest_.remove_prefix(word.size());
    return word;
  }

  // Keeps the white space, and takes `end` too.
  std::optional<std::string_view> take_until(std::string_view end) {
    const std::size_t at = rest_.find(end);
    if (at == npos) {
      return std::nullopt;
    }
    return std::exchange(rest_, rest_.substr(at + end.size())).substr(0, at);
  }

  // Wrappers, closing tags and a model's special tokens. Returns whether there were any.
  bool take_tags() {
    for (bool found = false;; found = true) {
      const bool is_generic = (sees("</") || sees("<|") || sees("<｜") || sees("<tool_call|>")) &&
                              ahead().substr(0, longest_tag).find('>') != npos;
      if (is_generic) {
        take_until(">");
      } else if (!take("[END_TOOL_REQUEST]") && !take("[ARGS]") &&
                 std::ranges::none_of(wrappers, [&](std::string_view tag) { return take(tag); })) {
        return found;
      }
    }
  }

  bool take_fence() { return take("```json") || take("```xml") || take("```"); }

  // JSON, or a literal as Python or Gemma writes it.
  std::optional<Json> take_value(std::size_t depth = 0) {
    if (depth == max_json_depth) {
      return std::nullopt;
    }
    if (take("{")) {
      return take_members("}", depth + 1);
    }
    if (take("[")) {
      return take_items(depth + 1);
    }
    if (take(gemma_quote)) {
      const std::optional<std::string_view> text = take_until(gemma_quote);
      return text ? std::optional<Json>(*text) : std::nullopt;
    }
    if (sees("\"") || sees("'")) {
      return take_string();
    }
    const std::string word =
        fold_case(take_while([](char c) { return is_name_part(c) || c == '.' || c == '+'; }));
    return parse_json(word == "none" ? "null" : word);
  }

  // As `"a": 1`, `a: 1` or `a=1`, up to `end`.
  std::optional<Json> take_members(std::string_view end, std::size_t depth = 0) {
    Json::Object members;
    while (!take(end)) {
      const std::optional<Json> key =
          sees("\"") || sees("'") ? take_string() : Json(take_while(is_name_part));
      std::optional<Json> value = take(":") || take("=") ? take_value(depth) : std::nullopt;
      if (!key || !value || (!take(",") && !sees(end))) {
        return std::nullopt;
      }
      members.push_back({key->text(), std::move(*value)});
    }
    return Json(std::move(members));
  }

 private:
  static constexpr std::string_view gemma_quote = "<|\"|>";

  [[nodiscard]] std::string_view ahead() const {
    return rest_.substr(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::optional<Json> take_items(std::size_t depth) {
    Json::Array items;
    while (!take("]")) {
      std::optional<Json> item = take_value(depth);
      if (!item || (!take(",") && !sees("]"))) {
        return std::nullopt;
      }
      items.push_back(std::move(*item));
    }
    return Json(std::move(items));
  }

  std::optional<Json> take_string() {
    const std::string_view text = ahead();
    std::string json = "\"";
    for (std::size_t at = 1; at < text.size(); ++at) {
      const char c = text[at];
      if (c == text.front()) {
        rest_ = text.substr(at + 1);
        return parse_json(json + '"');
      }
      if (c == '\\' && ++at < text.size()) {
        json += text[at] == '\'' ? text.substr(at, 1) : text.substr(at - 1, 2);
      } else if (c == '\n') {
        json += "\\n";
      } else {
        json.append(c == '"' ? "\\" : "").push_back(c);
      }
    }
    return std::nullopt;
  }

  std::string_view rest_;
};

using Proposals = std::vector<ProposedCall>;

Proposals call_of(std::string_view tool, const std::optional<Json>& arguments) {
  if (!arguments) {
    return {};
  }
  return {{.tool = std::string(tool), .arguments = as_text(*arguments)}};
}

// An object with further members is data that happens to have a name.
bool add_json_call(Proposals& calls, const Json& object, bool is_tagged) {
  const Json& call = object["function"].is_object() ? object["function"] : object;
  std::string tool;
  std::optional<Json> arguments;
  for (const auto& [key, value] : call.members()) {
    if (is_among(key, {"name", "tool", "tool_name", "function"})) {
      tool = value.text();
    } else if (is_among(key, {"arguments", "parameters", "args"})) {
      arguments = value;
    } else if (!is_among(key, {"type", "id"})) {
      return false;
    }
  }
  // Parameters that are a schema make it the tool's definition.
  if (tool.empty() || (!arguments && !is_tagged) || call["parameters"]["properties"].is_object()) {
    return false;
  }
  calls.push_back({.tool = tool, .arguments = arguments ? as_text(*arguments) : "{}"});
  return true;
}

// {"name": "pay", "arguments": {"invoice": 17}}, or a list of those.
Proposals json_calls(Cursor& cursor, bool is_tagged) {
  Cursor start = cursor;
  const std::optional<Json> value = cursor.take_value();
  if (!value) {
    start.take("[");
    const bool is_named = is_tagged && start.take("{") && start.take("\"name\"") &&
                          start.take(":") && start.take("\"");
    const std::string_view tool = is_named ? start.take_while(is_name_part) : "";
    const bool has_arguments = start.take("\"") && start.take(",") && start.take_until(":");
    cursor = Cursor("");
    return call_of(tool, has_arguments ? std::optional<Json>(start.rest()) : std::nullopt);
  }
  const Json& list = value->members().size() == 1 && (*value)["tool_calls"].is_array()
                         ? (*value)["tool_calls"]
                         : *value;
  Proposals calls;
  for (const Json& object : list.is_array() ? list.items() : Json::Array(1, list)) {
    if (!add_json_call(calls, object, is_tagged)) {
      return {};
    }
  }
  return calls;
}

// [pay(invoice=17), pay(invoice=18)], after the bracket.
Proposals python_calls(Cursor& cursor) {
  Proposals calls;
  while (!cursor.take("]")) {
    const std::string_view tool = cursor.take_while(is_name_part);
    Proposals next = cursor.take("(") ? call_of(tool, cursor.take_members(")")) : Proposals();
    if (next.empty()) {
      return {};
    }
    calls.push_back(std::move(next.front()));
    cursor.take(",");
  }
  return calls;
}

// What comes before a parameter's name, between that and its value, and after the value.
struct ParameterTags {
  std::string_view opener;
  std::string_view middle;
  std::string_view closer;
};

constexpr auto parameter_tags = std::to_array<ParameterTags>({
    {"<parameter=", ">", "</parameter>"},          // Qwen
    {"<parameter name=\"", ">", "</parameter>"},   // MiniMax
    {"<arg_key>", "<arg_value>", "</arg_value>"},  // GLM
});

// A value may have a line of its own, and then those two line ends are not part of it.
std::optional<Json> tagged_parameters(Cursor& cursor) {
  Json::Object members;
  for (const ParameterTags& tags : parameter_tags) {
    while (cursor.take(tags.opener)) {
      const std::string_view key = cursor.take_until(tags.middle).value_or("");
      std::optional<std::string_view> value = cursor.take_until(tags.closer);
      if (key.empty() || !value) {
        return std::nullopt;
      }
      value->remove_prefix(value->starts_with('\n') ? 1 : 0);
      value->remove_suffix(value->ends_with('\n') ? 1 : 0);
      members.push_back({std::string(trim(key.substr(0, key.find_first_of("\"<")))), *value});
    }
  }
  return cursor.sees("</") ? std::optional<Json>(std::move(members)) : std::nullopt;
}

// The tool's name, and then its arguments. Each format has tags and words of its own around those.
Proposals named_call(Cursor& cursor) {
  cursor.take("assistant<|channel|>");
  for (const std::string_view before : {"<function=", "<invoke name=\"", "commentary to=",
                                        "function<｜tool▁sep｜>", "functions.", "call:"}) {
    cursor.take(before);
  }
  const std::string_view tool = cursor.take_while(is_name_part);
  if (cursor.take(":")) {
    cursor.take_while(is_digit);
  }
  cursor.take("\"");
  cursor.take(">");
  if (cursor.take("(")) {
    return call_of(tool, cursor.take_members(")"));
  }
  if (cursor.sees("</") || cursor.sees("<parameter") || cursor.sees("<arg_key>")) {
    return call_of(tool, tagged_parameters(cursor));
  }
  cursor.take_tags();
  cursor.take("json");
  cursor.take_tags();
  const bool is_fenced = cursor.take_fence();
  Proposals calls = cursor.take("{") ? call_of(tool, cursor.take_members("}")) : Proposals();
  if (is_fenced) {
    cursor.take_fence();
  }
  return calls;
}

Proposals next_calls(Cursor& cursor, bool is_tagged) {
  Cursor list = cursor;
  if (list.take("[") && !list.sees("{")) {
    cursor = list;
    return python_calls(cursor);
  }
  if (cursor.sees("{") || cursor.sees("[")) {
    return json_calls(cursor, is_tagged);
  }
  return is_tagged ? named_call(cursor) : Proposals();
}

}  // namespace

bool may_start_call(std::string_view text, bool starts_line) {
  if (text.empty() || std::string_view("<[{`f").find(text.front()) == npos) {
    return false;
  }
  std::string bare(text.substr(0, longest_opening));
  std::erase_if(bare, is_space);
  std::string_view start = bare;
  const auto agrees = [&](std::string_view opening) {
    return start.starts_with(opening) ||
           (opening.starts_with(start) && text.size() < longest_opening);
  };
  for (const std::string_view fence : {"```json", "```xml", "```"}) {
    if (agrees(fence)) {
      start.remove_prefix(std::min(fence.size(), start.size()));
      break;
    }
  }
  if (std::ranges::any_of(wrappers, agrees) || std::ranges::any_of(tag_starts, agrees)) {
    return true;
  }
  if (starts_line && start.starts_with('[')) {
    start.remove_prefix(1);
    const std::string_view written = text.substr(text.find('[') + 1, longest_opening);
    const auto* end = std::ranges::find_if_not(written, is_name_part);
    if (end == written.end() ? written.size() < longest_opening : *end == '(') {
      return true;
    }
  }
  return starts_line && std::ranges::any_of(json_starts, agrees);
}

WrittenCalls parse_written_calls(std::string_view text) {
  Cursor cursor(text);
  WrittenCalls written{.rest = text, .is_fenced = cursor.take_fence()};
  written.is_tagged = cursor.take_tags() || cursor.sees("<");
  for (;;) {
    const Proposals calls = next_calls(cursor, written.is_tagged);
    if (calls.empty() || written.calls.size() + calls.size() > max_calls) {
      return written;
    }
    written.calls.insert(written.calls.end(), calls.begin(), calls.end());
    cursor.take_tags();
    if (written.is_fenced) {
      cursor.take_fence();
    }
    written.rest = cursor.rest();
    cursor.take(",");
    cursor.take(";");
  }
}

}  // namespace perdure
