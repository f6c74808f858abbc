#include "runtime/models/protocols/answer_format.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "support/text.hpp"

namespace perdure {
namespace {

// A constrained model can write only the properties that a schema names, so a schema is sent as
// strict only if it names them all. Keywords that providers refuse, such as bounds, are left out.
class Closing {
 public:
  Json close(const Json& schema) {
    is_possible_ = is_possible_ && can_close(schema);
    Json closed = Json::Object{};
    for (const auto& [key, value] : schema.members()) {
      if (is_among(key, {"properties", "$defs", "definitions"})) {
        closed.set(key, close_members(value));
      } else if (key == "anyOf" || key == "oneOf") {
        closed.set("anyOf", close_items(value));
      } else if (key == "items") {
        closed.set(key, close(value));
      } else if (is_kept(key, value) && (key == "$ref" || schema["$ref"].is_null())) {
        closed.set(key, value);
      }
    }
    if (schema["properties"].is_object()) {
      closed.set("additionalProperties", false);
      requires_all_ = requires_all_ &&
                      schema["required"].items().size() == schema["properties"].members().size();
    }
    return closed;
  }

  [[nodiscard]] bool is_possible() const { return is_possible_; }
  [[nodiscard]] bool requires_all() const { return requires_all_; }

 private:
  static bool is_kept(const std::string& key, const Json& value) {
    return is_among(key, {"type", "description", "enum", "const", "required", "$ref"}) ||
           (key == "format" &&
            is_among(value.text(), {"date-time", "date", "time", "duration", "email", "hostname",
                                    "ipv4", "ipv6", "uuid"}));
  }

  static bool can_close(const Json& schema) {
    const auto has = [&](const char* keyword) { return schema.find(keyword) != nullptr; };
    const auto has_type = [&](const char* type) {
      return schema["type"].text() == type || is_among(type, texts_in(schema["type"]));
    };
    if (std::ranges::any_of(std::initializer_list<const char*>{"allOf", "if", "patternProperties",
                                                               "prefixItems", "dependentSchemas"},
                            has)) {
      return false;
    }
    if (has_type("object") || has("properties")) {
      const Json& properties = schema["properties"];
      const auto is_named = [&](const Json& name) {
        return properties.find(name.text()) != nullptr;
      };
      return has_type("object") && !properties.members().empty() && !has("anyOf") &&
             !has("oneOf") && !has("$ref") &&
             std::ranges::all_of(schema["required"].items(), is_named) &&
             (!has("additionalProperties") || schema["additionalProperties"] == Json(false));
    }
    return has_type("array") ? has("items")
                             : has("type") || has("enum") || has("const") || has("$ref") ||
                                   has("anyOf") || has("oneOf");
  }

  Json close_members(const Json& schemas) {
    Json::Object closed;
    for (const auto& [name, schema] : schemas.members()) {
      closed.push_back({name, close(schema)});
    }
    return closed;
  }

  Json close_items(const Json& schemas) {
    Json::Array closed;
    for (const Json& schema : schemas.items()) {
      closed.push_back(close(schema));
    }
    return closed;
  }

  bool is_possible_ = true;
  bool requires_all_ = true;
};

Json schema_in(const Prompt& prompt) {
  return prompt.version == 1 || prompt.answer_schema.empty()
             ? Json()
             : parse_stored_json(prompt.answer_schema);
}

}  // namespace

// OpenAI takes only an object at the top, and enforces only a schema that requires every property.
Json openai_answer_format(const Prompt& prompt) {
  const Json schema = schema_in(prompt);
  if (schema["type"].text() != "object") {
    return {};
  }
  Closing closing;
  const Json closed = closing.close(schema);
  const bool strict = closing.is_possible() && closing.requires_all();
  return Json::Object{{"name", "answer"}, {"schema", strict ? closed : schema}, {"strict", strict}};
}

Json anthropic_answer_format(const Prompt& prompt) {
  Closing closing;
  Json closed = closing.close(schema_in(prompt));
  if (!closing.is_possible()) {
    return {};
  }
  return Json::Object{{"type", "json_schema"}, {"schema", std::move(closed)}};
}

}  // namespace perdure
