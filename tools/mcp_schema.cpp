#include "tools/mcp_schema.hpp"

#include <algorithm>
#include <optional>

#include "support/is_among.hpp"
#include "tools/schema.hpp"
#include "tools/schema_ref.hpp"

namespace perdure {
namespace {

Json pruned(const Json& schema, const Json& root);

// For one schema, or a list of them.
Json each_pruned(const Json& value, const Json& root) {
  if (!value.is_array()) {
    return pruned(value, root);
  }
  Json::Array schemas;
  for (const Json& schema : value.items()) {
    schemas.push_back(pruned(schema, root));
  }
  return schemas;
}

// Nothing if the keyword has to go.
std::optional<Json> pruned_value(const std::string& keyword, const Json& value, const Json& root) {
  if (is_among(keyword, {"properties", "$defs", "definitions"})) {
    Json::Object schemas;
    for (const auto& [name, schema] : value.members()) {
      schemas.push_back({name, pruned(schema, root)});
    }
    return schemas;
  }
  if (is_among(keyword, {"allOf", "anyOf", "prefixItems", "items", "additionalItems",
                         "additionalProperties", "then", "else"})) {
    return each_pruned(value, root);
  }
  bool usable = false;
  if (keyword == "$ref") {
    usable = follow_ref(root, value.text()) != nullptr;
  } else if (is_among(keyword, {"oneOf", "not", "if"})) {
    // Under these, a schema that allows more can make the whole allow less.
    usable = each_pruned(value, root) == value;
  } else {
    usable = !check_schema(Json::Object{{keyword, value}});
  }
  return usable ? std::optional(value) : std::nullopt;
}

Json pruned(const Json& schema, const Json& root) {
  if (schema.is_bool()) {
    return schema;
  }
  Json::Object kept;
  for (const auto& [keyword, value] : schema.members()) {
    if (std::optional<Json> usable = pruned_value(keyword, value, root)) {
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
  Json usable = check_schema(schema) ? pruned(schema, schema) : schema;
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
