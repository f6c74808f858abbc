#include "tools/mcp/headers.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "support/ascii.hpp"
#include "support/base64.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr const char* mark = "x-mcp-header";

bool is_header_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return is_alphanumeric(c) ||
           std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string_view::npos;
  });
}

bool is_plain_type(const Json& type) {
  if (type.is_array()) {
    return std::ranges::all_of(
        type.items(), [](const Json& one) { return one.text() == "null" || is_plain_type(one); });
  }
  return type.text() == "string" || type.text() == "integer" || type.text() == "boolean";
}

bool holds_mark(const Json& value) {
  return value[mark].is_string() || std::ranges::any_of(value.items(), holds_mark) ||
         std::ranges::any_of(value.members(), holds_mark, &Json::Member::value);
}

Refusal check_marks(const Json& schema, std::set<std::string>& taken) {
  for (const auto& [keyword, value] : schema.members()) {
    if (keyword == mark) {
      if (!is_header_name(value.text()) || !taken.insert(fold_case(value.text())).second) {
        return fmt::format("its {} {} is not a header's name, or is there twice", mark,
                           serialize(value));
      }
      if (!is_plain_type(schema["type"])) {
        return fmt::format("its {} {} is not on a string, an integer or a boolean", mark,
                           serialize(value));
      }
    } else if (keyword == "properties") {
      for (const Json::Member& property : value.members()) {
        if (Refusal refusal = check_marks(property.value, taken)) {
          return refusal;
        }
      }
    } else if (keyword != "default" && keyword != "examples" && holds_mark(value)) {
      return fmt::format("it has an {} under {}", mark, keyword);
    }
  }
  return std::nullopt;
}

std::string encoded(const std::string& text) {
  const auto visible = [](unsigned char c) { return c >= ' ' && c <= '~'; };
  const bool plain = std::ranges::all_of(text, visible) && trim(text) == text &&
                     !(text.starts_with("=?base64?") && text.ends_with("?="));
  return plain ? text : fmt::format("=?base64?{}?=", to_base64(text));
}

// An integer may have been written as 42.0.
std::string spelled(const Json& value) {
  if (value.is_number() && value.digits().find_first_of(".eE") != std::string::npos) {
    return fmt::format("{:.0f}", value.number().value_or(0));
  }
  return as_text(value);
}

void add_marked(const Json& schema, const Json& arguments, std::vector<Header>& headers) {
  for (const auto& [name, property] : schema["properties"].members()) {
    const Json& value = arguments[name];
    if (value.is_object()) {
      add_marked(property, value, headers);
    } else if (!value.is_null() && is_header_name(property[mark].text())) {
      headers.push_back({"Mcp-Param-" + property[mark].text(), encoded(spelled(value))});
    }
  }
}

}  // namespace

Refusal check_header_marks(const Json& schema) {
  std::set<std::string> taken;
  return check_marks(schema, taken);
}

std::vector<Header> call_headers(const std::string& tool, const Json& schema,
                                 const Json& arguments) {
  std::vector<Header> headers = {{"Mcp-Name", encoded(tool)}};
  add_marked(schema, arguments, headers);
  return headers;
}

}  // namespace perdure
