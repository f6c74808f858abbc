#pragma once

// The JSON and the JSON Schema of a request or a result, derived from its described members. A
// member that is not described has no JSON, so no remote client can set it or see it.
//
// This is the public form. Unlike the stored form of checkpoints/codec.hpp, it writes every member.

#include <concepts>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include <boost/core/type_name.hpp>
#include <boost/describe/enum_from_string.hpp>
#include <boost/describe/enum_to_string.hpp>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <fmt/format.h>

#include "runtime/service/types/fields.hpp"

namespace perdure {

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <class... Arguments, template <class...> class Template>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T, class... Types>
inline constexpr bool is_one_of = (std::same_as<T, Types> || ...);

template <class T>
inline constexpr bool is_optional = is_a<T, std::optional> || is_a<T, Omittable>;

// Calls `visit` with the name of each described member, and a pointer to it.
template <class T>
void for_each_field(const auto& visit) {
  namespace describe = boost::describe;
  boost::mp11::mp_for_each<
      describe::describe_members<T, describe::mod_public | describe::mod_inherited>>(
      [&]<class Field>(Field) {
        constexpr const char* renamed = json_name<Field::pointer>;
        visit(renamed != nullptr ? renamed : Field::name, Field::pointer);
      });
}

template <class T, class Value>
[[nodiscard]] const char* field_name(Value T::* member) {
  const char* found = "";
  for_each_field<T>([&](const char* name, auto pointer) {
    if constexpr (std::same_as<decltype(pointer), Value T::*>) {
      if (pointer == member) {
        found = name;
      }
    }
  });
  return found;
}

template <class T>
[[nodiscard]] Json to_json(const T& value) {
  if constexpr (std::integral<T> || is_one_of<T, std::string, Json, Json::Number, Json::Object>) {
    return Json(value);
  } else if constexpr (std::floating_point<T>) {
    return Json::Number{fmt::format("{}", value)};
  } else if constexpr (std::is_enum_v<T>) {
    return boost::describe::enum_to_string(value, "");
  } else if constexpr (std::same_as<T, Variables>) {
    return object_of(value);
  } else if constexpr (is_optional<T>) {
    return value ? to_json(*value) : Json();
  } else if constexpr (is_a<T, std::variant>) {
    return std::visit([](const auto& held) { return to_json(held); }, value);
  } else if constexpr (is_a<T, std::vector>) {
    Json::Array items;
    for (const auto& item : value) {
      items.push_back(to_json(item));
    }
    return items;
  } else {
    Json::Object members;
    for_each_field<T>([&](const char* name, auto pointer) {
      const auto& member = value.*pointer;
      if constexpr (is_a<std::remove_cvref_t<decltype(member)>, Omittable>) {
        if (!member) {
          return;
        }
      }
      members.push_back({name, to_json(member)});
    });
    return members;
  }
}

// `json` has to fit schema_of<T>(Flow::request). What no schema can rule out, such as an image that
// is none, is thrown as bad input.
template <class T>
[[nodiscard]] T from_json(const Json& json) {
  T value{};
  if constexpr (std::same_as<T, bool>) {
    value = json.is_true();
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = static_cast<T>(json.number().value());  // To a schema, 1.0 is an integer too.
  } else if constexpr (std::is_enum_v<T>) {
    boost::describe::enum_from_string(json.text().c_str(), value);
  } else if constexpr (std::same_as<T, std::string>) {
    value = json.text();
  } else if constexpr (std::same_as<T, Json>) {
    value = json;
  } else if constexpr (std::same_as<T, Json::Object>) {
    value = json.members();
  } else if constexpr (std::same_as<T, Variables>) {
    value = variables_in(json);
  } else if constexpr (std::same_as<T, Image>) {
    value = image_at(json.text());
  } else if constexpr (is_optional<T>) {
    value.emplace(from_json<typename T::value_type>(json));
  } else if constexpr (is_a<T, std::vector>) {
    for (const Json& item : json.items()) {
      value.push_back(from_json<typename T::value_type>(item));
    }
  } else {
    for_each_field<T>([&](const char* name, auto pointer) {
      auto& member = value.*pointer;
      if (const Json* given = json.find(name)) {
        member = from_json<std::remove_cvref_t<decltype(member)>>(*given);
      }
    });
  }
  return value;
}

// A request may leave out any member but those in its `required`, and has no others. A result has
// every member that is not Omittable, and may gain more in later versions.
enum class Flow { request, result };

template <class T>
[[nodiscard]] Json schema_of(Flow flow);

template <class T>
[[nodiscard]] Json struct_schema(Flow flow) {
  Json::Object properties;
  Json::Array required;
  for_each_field<T>([&](const char* name, auto pointer) {
    using Value = std::remove_cvref_t<decltype(std::declval<T>().*pointer)>;
    Json schema = schema_of<Value>(flow);
    if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value>) {
      if (const T defaults{};
          flow == Flow::request && (std::is_enum_v<Value> || defaults.*pointer != Value{})) {
        schema.set("default", to_json(defaults.*pointer));
      }
    }
    properties.push_back({name, std::move(schema)});
    if (flow == Flow::result && !is_a<Value, Omittable>) {
      required.emplace_back(name);
    }
  });
  if constexpr (requires { T::required; }) {
    required.assign(T::required.begin(), T::required.end());
  }
  Json schema = Json::Object{
      {"type", "object"}, {"required", std::move(required)}, {"properties", std::move(properties)}};
  if (flow == Flow::request) {
    schema.set("additionalProperties", false);
  } else if (const std::string type = boost::core::type_name<T>(); !type.ends_with('>')) {
    schema.set("title", type.substr(type.rfind(':') + 1));
  }
  return schema;
}

template <class T>
[[nodiscard]] constexpr const char* json_type() {
  if constexpr (std::same_as<T, bool>) {
    return "boolean";
  } else if constexpr (std::integral<T>) {
    return "integer";
  } else if constexpr (is_one_of<T, double, Json::Number>) {
    return "number";
  } else if constexpr (is_one_of<T, std::string, Image>) {
    return "string";
  } else {
    return "object";
  }
}

template <class T>
Json schema_of(Flow flow) {
  if constexpr (std::same_as<T, Json>) {
    return Json::Object();
  } else if constexpr (std::is_arithmetic_v<T> ||
                       is_one_of<T, Json::Number, std::string, Image, Json::Object, Variables>) {
    return Json::Object{{"type", json_type<T>()}};
  } else if constexpr (std::is_enum_v<T>) {
    Json::Array names;
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<T>>(
        [&](auto enumerator) { names.emplace_back(enumerator.name); });
    return Json::Object{{"type", "string"}, {"enum", std::move(names)}};
  } else if constexpr (is_optional<T>) {
    Json held = schema_of<typename T::value_type>(flow);
    if (flow == Flow::request || is_a<T, Omittable>) {
      return held;
    }
    return Json::Object{{"anyOf", Json::Array{held, Json::Object{{"type", "null"}}}}};
  } else if constexpr (is_a<T, std::variant>) {
    Json::Array choices;
    boost::mp11::mp_for_each<T>(
        [&]<class Choice>(const Choice&) { choices.push_back(schema_of<Choice>(flow)); });
    return Json::Object{{"anyOf", std::move(choices)}};
  } else if constexpr (is_a<T, std::vector>) {
    return Json::Object{{"type", "array"}, {"items", schema_of<typename T::value_type>(flow)}};
  } else {
    return struct_schema<T>(flow);
  }
}

}  // namespace perdure
