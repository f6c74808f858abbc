// Decodes the values that a model has written as strings.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "support/text.hpp"
#include "tools/schema/keywords.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

constexpr std::size_t most_steps = 2'000'000;
constexpr std::size_t max_decoding_depth = 4 * max_json_depth;

// One step on the way from the whole value to a part of it.
struct Descent {
  const Json* container;
  std::string_view key;
  std::size_t index = 0;
};

const Json& schema_of_part(const Json& schema, const Descent& step) {
  static const Json anything;
  if (step.container->is_array()) {
    const bool old_tuple = schema["items"].is_array();
    const Json::Array& prefix = schema[old_tuple ? "items" : "prefixItems"].items();
    return step.index < prefix.size() ? prefix[step.index]
                                      : schema[old_tuple ? "additionalItems" : "items"];
  }
  if (const Json* named = schema["properties"].find(step.key)) {
    return *named;
  }
  return schema["patternProperties"].is_null() ? schema["additionalProperties"] : anything;
}

std::optional<Json> value_in(std::string_view text) {
  const std::string word = fold_case(head(trim(text), 6));
  if (word == "true" || word == "false") {
    return Json(word == "true");
  }
  return word == "none" ? Json() : parse_json(text);
}

class Decoder {
 public:
  explicit Decoder(const Json& schema) : schema_(&schema), references_(schema) {}

  Json decode(const Json& value) {
    if (value.is_string() && !allows(*schema_, path_, value, 0)) {
      const std::optional<Json> meant = value_in(value.text());
      const bool fits = meant && !meant->is_string() && allows(*schema_, path_, *meant, 0);
      return fits && path_.size() < max_json_depth ? decode(*meant) : value;
    }
    Json::Array items;
    for (const Json& item : value.items()) {
      items.push_back(decode_part(item, {&value, {}, items.size()}));
    }
    Json::Object members;
    for (const auto& [key, member] : value.members()) {
      members.push_back({key, decode_part(member, {&value, key})});
    }
    if (value.is_array()) {
      return items;
    }
    return value.is_object() ? Json(std::move(members)) : value;
  }

 private:
  Json decode_part(const Json& part, Descent step) {
    path_.push_back(step);
    Json decoded = decode(part);
    path_.pop_back();
    return decoded;
  }

  // Whether any reading of the schema has a place for the type of `value` at `path`. In doubt it
  // does, which leaves a string as it is.
  bool allows(const Json& schema, std::span<const Descent> path, const Json& value,
              std::size_t depth) {
    steps_ += 1 + schema["properties"].members().size() + schema["enum"].items().size();
    if (!schema.is_object() || steps_ > most_steps || depth > max_decoding_depth) {
      return schema != Json(false);
    }
    const Json& here = path.empty() ? value : *path.front().container;
    const auto is_alike = [&](const Json& choice) {
      return choice.is_string() == here.is_string();
    };
    const auto agrees = [&](const Json& part) { return allows(part, path, value, depth + 1); };
    const auto has_any = [&](const char* keyword, const auto& test) {
      return !schema[keyword].is_array() || std::ranges::any_of(schema[keyword].items(), test);
    };
    const Json* target =
        schema["$ref"].is_string() ? references_.follow(schema["$ref"].text()) : nullptr;
    return !check_type(schema, here, {}) && has_any("enum", is_alike) &&
           (schema.find("const") == nullptr || is_alike(schema["const"])) &&
           (target == nullptr || agrees(*target)) &&
           std::ranges::all_of(schema["allOf"].items(), agrees) && has_any("anyOf", agrees) &&
           has_any("oneOf", agrees) &&
           (path.empty() ||
            allows(schema_of_part(schema, path.front()), path.subspan(1), value, depth + 1));
  }

  const Json* schema_;
  References references_;
  std::vector<Descent> path_;
  std::size_t steps_ = 0;
};

}  // namespace

Json decode_strings(const Json& schema, const Json& value) { return Decoder(schema).decode(value); }

}  // namespace perdure
