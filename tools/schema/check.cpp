// Checks a schema itself, and follows its references. Values are checked in schema.cpp.

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "support/net/http.hpp"
#include "support/regex.hpp"
#include "support/text.hpp"
#include "tools/schema/keywords.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_place = 200;

Refusal unless(bool fine, std::string_view wanted) {
  return fine ? Refusal() : fmt::format("must be {}", wanted);
}

// Each schema that waits holds its place, so one that grew with the keys above it could fill
// memory.
std::string inside(const std::string& place, std::string_view key) {
  const std::string whole = fmt::format("{}/{}", place, tail(key, longest_place));
  return whole.size() > longest_place ? fmt::format("…{}", tail(whole, longest_place)) : whole;
}

Refusal check_types(const Json& value) {
  const std::vector<std::string> types{"array",  "boolean", "integer", "null",
                                       "number", "object",  "string"};
  for (const Json& type : value.is_array() ? value.items() : Json::Array(1, value)) {
    if (std::ranges::find(types, type.text()) == types.end()) {
      return fmt::format("has {}, which is not one of {}{}", brief(serialize(type), 100),
                         join(types, ", "), did_you_mean(type.text(), types));
    }
  }
  return std::nullopt;
}

Refusal check_pattern(const std::string& pattern) {
  std::string why;
  return Regex::compile(pattern, &why) ? Refusal() : "is not a regular expression: " + why;
}

// For the keywords that hold no schema.
Refusal check_assertion(std::string_view keyword, const Json& value) {
  if (keyword == "type") {
    return check_types(value);
  }
  if (keyword == "pattern") {
    return value.is_string() ? check_pattern(value.text()) : "must be a string";
  }
  if (keyword == "required") {
    return unless(value.is_array() && std::ranges::all_of(value.items(), &Json::is_string),
                  "an array of names");
  }
  if (keyword == "enum") {
    return unless(value.is_array(), "an array");
  }
  if (keyword == "uniqueItems") {
    return unless(value.is_bool(), "true or false");
  }
  if (keyword == "multipleOf") {
    return unless(is_divisor(value), "a number above 0 with at most 18 significant digits");
  }
  if (is_among(keyword, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})) {
    return unless(value.is_number(), "a number");
  }
  if (is_among(keyword, {"minLength", "maxLength", "minItems", "maxItems", "minProperties",
                         "maxProperties"})) {
    return unless(is_integer(value) && std::is_gteq(compare_numbers(value, 0)),
                  "an integer, 0 or more");
  }
  return std::nullopt;
}

// Visits each schema once, from a list, so that neither a cycle nor a long chain of $ref matters.
class Checker {
 public:
  explicit Checker(const Json& root) : references_(root) { add(root, "#"); }

  Refusal check() {
    while (!waiting_.empty()) {
      const auto [schema, place] = std::move(waiting_.back());
      waiting_.pop_back();
      if (!schema->is_object() && !schema->is_bool()) {
        return fmt::format("{} must be a schema: an object, true or false", place);
      }
      for (const auto& [keyword, value] : schema->members()) {
        const std::string inner = inside(place, keyword);
        if (const Refusal refusal = check_keyword(keyword, value, inner)) {
          return fmt::format("{} {}", inner, *refusal);
        }
      }
    }
    return std::nullopt;
  }

 private:
  void add(const Json& schema, const std::string& place) {
    if (seen_.insert(&schema).second) {
      waiting_.emplace_back(&schema, place);
    }
  }

  Refusal check_keyword(std::string_view keyword, const Json& value, const std::string& place) {
    if (keyword == "$ref") {
      return add_target(value.text());
    }
    if (is_among(keyword, {"properties", "patternProperties", "$defs", "definitions"})) {
      return add_members(value, place, keyword == "patternProperties");
    }
    if (is_among(keyword, {"allOf", "anyOf", "oneOf", "prefixItems"}) ||
        (keyword == "items" && value.is_array())) {
      for (std::size_t i = 0; i < value.items().size(); ++i) {
        add(value.items()[i], inside(place, std::to_string(i)));
      }
      return unless(value.is_array(), "an array of schemas");
    }
    if (is_among(keyword, {"items", "additionalItems", "additionalProperties", "not", "if", "then",
                           "else"})) {
      add(value, place);
    }
    return check_assertion(keyword, value);
  }

  Refusal add_target(const std::string& ref) {
    const Json* target = references_.follow(ref);
    if (target == nullptr) {
      return fmt::format("must name a part of this schema, such as #/$defs/Name; '{}' does not",
                         brief(ref, 100));
    }
    add(*target, brief(ref, longest_place));
    return std::nullopt;
  }

  Refusal add_members(const Json& schemas, const std::string& place, bool keys_are_patterns) {
    for (const auto& [key, schema] : schemas.members()) {
      if (const Refusal refusal = keys_are_patterns ? check_pattern(key) : Refusal()) {
        return fmt::format("has '{}', which {}", brief(key, 100), *refusal);
      }
      add(schema, inside(place, key));
    }
    return unless(schemas.is_object(), "an object of schemas");
  }

  References references_;
  std::set<const Json*> seen_;
  std::vector<std::pair<const Json*, std::string>> waiting_;
};

}  // namespace

const Json* References::follow(std::string_view ref) {
  if (ref != "#" && !ref.starts_with("#/")) {
    return nullptr;
  }
  const std::string pointer = percent_decoded(ref.substr(1));
  const Json* node = root_;
  for (std::string_view rest = pointer; !rest.empty() && node != nullptr;) {
    const std::string_view token = rest.substr(1, rest.find('/', 1) - 1);
    rest.remove_prefix(token.size() + 1);
    const std::string key = replace_all(replace_all(token, "~1", "/"), "~0", "~");
    const std::int64_t index = Json(Json::Number{key}).integer().value_or(-1);
    node = index >= 0 && index < std::ssize(node->items()) ? &node->items()[index]
                                                           : member_of(*node, key);
  }
  return node;
}

const Json* References::member_of(const Json& object, std::string_view key) {
  const auto [index, is_new] = members_.try_emplace(&object);
  if (is_new) {
    for (const auto& [name, value] : object.members()) {
      index->second[name] = &value;
    }
  }
  const auto found = index->second.find(key);
  return found == index->second.end() ? nullptr : found->second;
}

Refusal check_schema(const Json& schema) { return Checker(schema).check(); }

}  // namespace perdure
