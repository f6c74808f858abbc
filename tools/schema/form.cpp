#include "tools/schema/form.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "support/net/http.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_label = 500;

bool is_link(const Json& form) { return form["mode"].text() == "url"; }

const Json::Object& fields_of(const Json& form) {
  static const Json::Object none;
  return is_link(form) ? none : form["requestedSchema"]["properties"].members();
}

struct Choice {
  Json value;
  std::string title;
};

std::vector<Choice> choices_of(const Json& field) {
  const Json& one = field["type"].text() == "array" ? field["items"] : field;
  const Json::Array& titles = one["enumNames"].items();
  std::vector<Choice> choices;
  for (const Json& value : one["enum"].items()) {
    choices.push_back({value, choices.size() < titles.size() ? titles[choices.size()].text() : ""});
  }
  for (const char* keyword : {"oneOf", "anyOf"}) {
    for (const Json& option : one[keyword].items()) {
      if (const Json* value = option.find("const")) {
        choices.push_back({*value, option["title"].text()});
      }
    }
  }
  return choices;
}

std::string kind_of(const Json& field) {
  const std::string& type = field["type"].text();
  const std::vector<std::string> choices = map_to_vector(choices_of(field), [](const Choice& one) {
    return as_text(one.value) + (one.title.empty() ? "" : " (" + one.title + ")");
  });
  if (!choices.empty()) {
    return (type == "array" ? "any of " : "one of ") + join(choices, ", ");
  }
  if (type == "boolean") {
    return "yes or no";
  }
  if (type == "number" || type == "integer") {
    return type;
  }
  return field["format"].is_string() ? field["format"].text() : "text";
}

std::string describe_field(const std::string& name, const Json& field, bool required) {
  std::string line = fmt::format("{}: {}", name, kind_of(field));
  if (!field["default"].is_null()) {
    line += "; by default " + serialize(field["default"]);
  } else if (!required) {
    line += "; optional";
  }
  const std::string& about =
      field[field["description"].is_string() ? "description" : "title"].text();
  return "- " + brief(line + (about.empty() ? "" : ". " + about), 4 * longest_label);
}

std::optional<bool> yes_or_no(std::string_view text) {
  const std::string word = fold_case(text);
  if (is_among(word, {"y", "yes", "true", "ok", "accept"})) {
    return true;
  }
  return is_among(word, {"n", "no", "false"}) ? std::optional(false) : std::nullopt;
}

std::optional<Json> chosen(const Json& field, std::string_view text) {
  const std::vector<Choice> choices = choices_of(field);
  auto found =
      std::ranges::find_if(choices, [&](const Choice& one) { return as_text(one.value) == text; });
  if (found == choices.end()) {
    found = std::ranges::find_if(choices, [word = fold_case(text)](const Choice& one) {
      return !word.empty() &&
             (fold_case(as_text(one.value)) == word || fold_case(one.title) == word);
    });
  }
  return found == choices.end() ? std::nullopt : std::optional(found->value);
}

std::vector<std::string_view> pieces_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (const std::string_view piece = trim(text.substr(0, end)); !piece.empty()) {
      pieces.push_back(piece);
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

// What does not read as the field's type stays text, for the schema to refuse.
Json value_for(const Json& field, std::string_view text) {
  const std::string& type = field["type"].text();
  const Json parsed = parse_json(text).value_or(Json());
  if (type == "array") {
    return parsed.is_array() ? parsed
                             : map_to_vector(pieces_of(text, ","), [&](std::string_view one) {
                                 return chosen(field, one).value_or(one);
                               });
  }
  if (const std::optional<bool> flag = type == "boolean" ? yes_or_no(text) : std::nullopt) {
    return *flag;
  }
  const bool is_number = (type == "number" || type == "integer") && parsed.is_number();
  return chosen(field, text).value_or(is_number ? parsed : Json(text));
}

// Nothing unless every piece starts with the name of a field.
std::optional<Json> pairs_in(const Json& fields, std::string_view text) {
  Json::Object pairs;
  for (const std::string_view piece : pieces_of(text, "\n;")) {
    const std::size_t mark = piece.find('=');
    const std::string name(trim(piece.substr(0, mark)));
    if (mark == std::string_view::npos || fields.find(name) == nullptr) {
      return std::nullopt;
    }
    pairs.push_back({name, value_for(fields[name], trim(piece.substr(mark + 1)))});
  }
  return pairs.empty() ? std::nullopt : std::optional<Json>(std::move(pairs));
}

FilledForm accepted(const Json& schema, Json content) {
  for (const Json::Member& given : content.members()) {
    if (schema["properties"].find(given.key) == nullptr) {
      return {.complaint =
                  fmt::format("the form has no field '{}'", brief(given.key, longest_label))};
    }
  }
  for (const auto& [name, field] : schema["properties"].members()) {
    if (content.find(name) == nullptr && !field["default"].is_null()) {
      content.set(name, field["default"]);
    }
  }
  // The server checks what cannot be checked here.
  if (Refusal refusal = check_schema(schema) ? Refusal() : validate(schema, content, "answer")) {
    return {.complaint = std::move(refusal)};
  }
  return {Json::Object{{"action", "accept"}, {"content", std::move(content)}}};
}

}  // namespace

std::string describe_form(const Json& form) {
  std::vector<std::string> text = {form["message"].text()};
  if (is_link(form)) {
    const std::string& url = form["url"].text();
    text.push_back(fmt::format("If you trust {}, open {}", url_host(url), url));
    text.emplace_back("Answer yes when you are done there, or no.");
    return join(text, "\n");
  }
  const std::vector<std::string> required = texts_in(form["requestedSchema"]["required"]);
  const Json::Object& fields = fields_of(form);
  for (const auto& [name, field] : fields) {
    text.push_back(describe_field(name, field, is_among(name, required)));
  }
  if (fields.empty()) {
    text.emplace_back("Answer yes or no.");
  } else {
    text.push_back(fmt::format("Answer with {}, or with the word decline.",
                               fields.size() == 1 ? "its value" : "NAME=VALUE; NAME=VALUE"));
  }
  return join(text, "\n");
}

FilledForm fill_in_form(const Json& form, std::string_view answer) {
  answer = trim(answer);
  const Json& schema = form["requestedSchema"];
  const Json::Object& fields = fields_of(form);
  if (!is_link(form)) {
    const std::optional<Json> object = parse_json(answer);
    if (std::optional<Json> given =
            object && object->is_object() ? object : pairs_in(schema["properties"], answer)) {
      return accepted(schema, std::move(*given));
    }
  }
  const std::optional<bool> agrees = yes_or_no(answer);
  const bool declines = fold_case(answer) == "decline";
  if (fields.size() == 1 && (!declines || chosen(fields[0].value, answer))) {
    FilledForm filled =
        accepted(schema, Json::Object{{fields[0].key, value_for(fields[0].value, answer)}});
    if (!filled.complaint || !agrees.has_value()) {
      return filled;
    }
  }
  if (declines || agrees == false) {
    return {declined_form()};
  }
  if (agrees.has_value()) {
    return is_link(form) ? FilledForm{Json::Object{{"action", "accept"}}}
                         : accepted(schema, Json::Object());
  }
  return {.complaint = fields.empty() ? "say yes or no"
                                      : "give NAME=VALUE; NAME=VALUE with the names of the "
                                        "form's fields, or a JSON object"};
}

Json declined_form() { return Json::Object{{"action", "decline"}}; }

}  // namespace perdure
