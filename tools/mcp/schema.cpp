#include "tools/mcp/schema.hpp"

#include <algorithm>
#include <optional>

#include "support/is_among.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

Json pruned(const Json& schema, References& references);

// For one schema, or a list of them.
Json each_pruned(const Json& value, References& references) {
  if (!value.is_array()) {
    return pruned(value, references);
  }
  Json::Array schemas;
  for (const Json& schema : value.items()) {
    schemas.push_back(pruned(schema, references));
  }
  return schemas;
}

// Nothing if the keyword has to go.
std::optional<Json> pruned_value(const std::string& keyword, const Json& value,
                                 References& references) {
  if (is_among(keyword, {"properties", "$defs", "definitions"})) {
    Json::Object schemas;
    for (const auto& [name, schema] : value.members()) {
      schemas.push_back({name, pruned(schema, references)});
    }
    return schemas;
  }
  if (is_among(keyword, {"allOf", "anyOf", "prefixItems", "items", "additionalItems",
                         "additionalProperties", "then", "else"})) {
    return each_pruned(value, references);
  }
  bool usable = false;
  if (keyword == "$ref") {
    usable = references.follow(value.text()) != nullptr;
  } else if (is_among(keyword, {"oneOf", "not", "if"})) {
    // Under these, a schema that allows more can make the whole allow less. What a $ref names may
    // have been pruned too.
    usable = each_pruned(value, references) == value &&
             serialize(value).find(R"("$ref")") == std::string::npos;
  } else {
    usable = !check_schema(Json::Object{{keyword, value}});
  }
  return usable ? std::optional(value) : std::nullopt;
}

Json pruned(const Json& schema, References& references) {
  if (schema.is_bool()) {
    return schema;
  }
  Json::Object kept;
  for (const auto& [keyword, value] : schema.members()) {
    if (std::optional<Json> usable = pruned_value(keyword, value, references)) {
      kept.push_back({keyword, std::move(*usable)});
    }
  }
  // Without the patterns, the properties that they allow would count as additional.
  if (std::ranges::count(kept, "patternProperties", &Json::Member::key) == 0 &&
      schema.find("patternProperties") != nullptr) {
    std::erase_if(kept, [](const Json::Member& one) { return one.key == "additionalProperties"; });
  }
  return kept;
}

}  // namespace

Json usable_parameters(const Json& schema) {
  References references(schema);
  Json usable = check_schema(schema) ? pruned(schema, references) : schema;
  if (!usable.is_object() || check_schema(usable)) {
    usable = Json::Object();
  }
  // Providers refuse a tool whose schema lacks either.
  usable.set("type", "object");
  if (usable.find("properties") == nullptr) {
    usable.set("properties", Json::Object());
  }
  return usable;
}

}  // namespace perdure
