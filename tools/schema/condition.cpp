#include "tools/schema/condition.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "state/definition/template.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/schema/keywords.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

struct Keyword {
  std::string_view name;
  std::string_view type;       // The one that it is about; empty for any.
  bool holds_schemas = false;  // It is evaluated here, so that a fault inside it is noticed.
};

constexpr auto keywords = std::to_array<Keyword>({
    {"const"},
    {"enum"},
    {"type"},
    {"minimum", "number"},
    {"maximum", "number"},
    {"exclusiveMinimum", "number"},
    {"exclusiveMaximum", "number"},
    {"multipleOf", "number"},
    {"minLength", "string"},
    {"maxLength", "string"},
    {"pattern", "string"},
    {"format", "string"},
    {"minItems", "array"},
    {"maxItems", "array"},
    {"uniqueItems", "array"},
    {"items", "array", true},
    {"contains", "array", true},
    {"required", "object"},
    {"minProperties", "object"},
    {"maxProperties", "object"},
    {"properties", "object", true},
    {"not", "", true},
    {"allOf", "", true},
    {"anyOf", "", true},
    {"oneOf", "", true},
});

const Keyword* find_keyword(std::string_view name) {
  const auto* found = std::ranges::find(keywords, name, &Keyword::name);
  return found == keywords.end() ? nullptr : found;
}

// The schemas in the value of a keyword that holds some.
Json::Array schemas_in(const Json::Member& keyword) {
  if (keyword.key == "properties") {
    return map_to_vector(keyword.value.members(), &Json::Member::value);
  }
  return keyword.key.ends_with("Of") ? keyword.value.items() : Json::Array(1, keyword.value);
}

Error unknown_keyword(const std::string& name) {
  const std::vector<std::string> names =
      map_to_vector(keywords, [](const Keyword& keyword) { return std::string(keyword.name); });
  const std::string hint = did_you_mean(name, names);
  return bad_input(fmt::format("a condition has no keyword '{}'{}", brief(name, 80),
                               hint.empty() ? "; there are " + join(names, ", ") : hint));
}

void check_keywords(const Json& schema) {
  if (schema.members().empty()) {
    throw bad_input("a condition needs a keyword, such as const = true or maximum = 100");
  }
  throw_if_refused(check_schema(schema), "in the condition, ");
  const Keyword* typed = nullptr;
  for (const Json::Member& member : schema.members()) {
    const Keyword* keyword = find_keyword(member.key);
    if (keyword == nullptr) {
      throw unknown_keyword(member.key);
    }
    if (member.key == "format" && find_format(member.value.text()) == nullptr) {
      throw bad_input(
          fmt::format("a condition cannot test the format {}", brief(serialize(member.value), 80)));
    }
    if (!keyword->type.empty()) {
      if (typed != nullptr && typed->type != keyword->type) {
        throw bad_input(fmt::format("'{}' and '{}' are for values of different types", typed->name,
                                    member.key));
      }
      typed = keyword;
    }
    if (keyword->holds_schemas) {
      std::ranges::for_each(schemas_in(member), check_keywords);
    }
  }
}

// The types that a schema's own keywords can judge. Null if they can judge any.
Json types_for(const Json& schema) {
  for (const Json::Member& member : schema.members()) {
    if (const Keyword* keyword = find_keyword(member.key);
        keyword != nullptr && !keyword->type.empty()) {
      return Json::Array(1, keyword->type);
    }
  }
  Json::Array choices = schema["enum"].items();
  if (const Json* only = schema.find("const")) {
    choices.push_back(*only);
  }
  if (choices.empty()) {
    return {};
  }
  choices.emplace_back();  // Null is plainly none of the choices, and no other spelling of one.
  Json::Array types;
  for (const Json& choice : choices) {
    const Json type = choice.is_number() ? "number" : type_of(choice);
    if (std::ranges::find(types, type) == types.end()) {
      types.push_back(type);
    }
  }
  return types;
}

// Whether from `least` to `most` of the parts hold. A fault counts only where it could decide that.
Evaluation count_between(const std::vector<Evaluation>& parts, std::size_t least,
                         std::size_t most) {
  std::size_t held = 0;
  std::size_t faults = 0;
  Refusal first;
  for (const Evaluation& part : parts) {
    held += part.holds && !part.fault ? 1 : 0;
    if (part.fault && faults++ == 0) {
      first = part.fault;
    }
  }
  if (held > most || held + faults < least) {
    return {false};
  }
  return held >= least && held + faults <= most ? Evaluation{true} : Evaluation{false, first};
}

Evaluation judge(const Json& schema, const Json& given, const std::string& name);

Evaluation judge_inside(const Json::Member& keyword, const Json& value, const std::string& name) {
  std::vector<Evaluation> parts;
  if (keyword.key == "properties") {
    for (const auto& [key, schema] : keyword.value.members()) {
      const Json* member = value.find(key);
      parts.push_back(member != nullptr
                          ? judge(schema, *member, fmt::format("{}.{}", name, key))
                          : Evaluation{false, fmt::format("{} has no '{}'", name, key)});
    }
  } else if (is_among(keyword.key, {"items", "contains"})) {
    for (const Json& item : value.items()) {
      parts.push_back(judge(keyword.value, item, fmt::format("{}[{}]", name, parts.size())));
    }
  } else {
    parts = map_to_vector(schemas_in(keyword),
                          [&](const Json& schema) { return judge(schema, value, name); });
  }
  if (is_among(keyword.key, {"not", "oneOf"})) {
    const std::size_t exactly = keyword.key == "not" ? 0 : 1;
    return count_between(parts, exactly, exactly);
  }
  const bool one_will_do = is_among(keyword.key, {"anyOf", "contains"});
  return count_between(parts, one_will_do ? 1 : parts.size(), parts.size());
}

Evaluation judge(const Json& schema, const Json& given, const std::string& name) {
  const Json types = types_for(schema);
  const Json typed = Json::Object{{"type", types.is_null() ? schema["type"] : types}};
  const Json value = decode_strings(typed, given);
  if (const Refusal refusal = types.is_null() ? Refusal() : check_type(typed, value, name)) {
    return {false, fmt::format("{}: it is {}", *refusal, brief(serialize(value), 80))};
  }
  Json::Object plain;
  std::vector<Evaluation> parts;
  for (const Json::Member& member : schema.members()) {
    if (const Keyword* keyword = find_keyword(member.key);
        keyword != nullptr && keyword->holds_schemas) {
      parts.push_back(judge_inside(member, value, name));
    } else {
      plain.push_back(member);
    }
  }
  // What cannot be checked, such as a pattern that takes too long, fails the opposite too.
  const Refusal refusal = validate(plain, value, name);
  const bool is_fault = refusal && validate(Json::Object{{"not", plain}}, value, name);
  parts.push_back({!refusal, is_fault ? refusal : Refusal()});
  return count_between(parts, parts.size(), parts.size());
}

}  // namespace

Condition condition_from(const Json& written) {
  const std::string value = serialize(written["value"]);
  if (argument_placeholders(value).empty()) {
    throw bad_input(
        R"(a condition needs a 'value' with a placeholder, as in value = "{{amount}}")");
  }
  Json::Object schema = written.members();
  std::erase_if(schema, [](const Json::Member& member) { return member.key == "value"; });
  check_keywords(schema);
  return {value, serialize(schema)};
}

Evaluation evaluate(const Condition& condition, const Variables& variables,
                    const Variables& local) {
  const Expansion value = expand_json(condition.value, variables, local);
  if (value.unfilled) {
    return {false, value.unfilled};
  }
  return judge(parse_stored_json(condition.schema), parse_stored_json(value.text),
               brief(as_text(parse_stored_json(condition.value)), 200));
}

Evaluation evaluate_approval(const Tool& tool, std::string_view arguments) {
  const Json schema = parse_stored_json(tool.parameters);
  const Json given = parse_json(arguments).value_or(Json());
  Variables values;
  for (const auto& [name, value] : given.members()) {
    // An extra argument named "order.total" must not stand in for the total inside `order`.
    if (name == first_name(name) || schema["properties"].find(name) != nullptr) {
      values.push_back({name, serialize(value)});
    }
  }
  return evaluate(tool.approval_if.value(), values);
}

Refusal check_approval(const Tool& tool) {
  const Json schema = parse_stored_json(tool.parameters);
  const std::vector<std::string> names =
      map_to_vector(schema["properties"].members(), &Json::Member::key);
  for (const std::string& path :
       argument_placeholders(tool.approval_if ? tool.approval_if->value : "")) {
    const auto starts_it = [&](const std::string& name) { return starts_at(path, name); };
    if (!names.empty() && std::ranges::none_of(names, starts_it)) {
      return fmt::format("{{{{{}}}}} cannot be filled: {} has no parameter '{}'{}", path, tool.name,
                         first_name(path), did_you_mean(first_name(path), names));
    }
  }
  return std::nullopt;
}

}  // namespace perdure
