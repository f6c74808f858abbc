#pragma once

// What the JSON reports of several operations share.

#include <cstddef>
#include <cstdint>
#include <string>

#include "support/json.hpp"

namespace perdure {

// Which part of a list is wanted. Each listed item has a `cursor`.
struct Page {
  std::string after;  // The cursor of the last item of the page before.
  std::size_t limit = SIZE_MAX;
};

[[nodiscard]] inline Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

[[nodiscard]] Json array_of(const auto& items) { return Json::Array(items.begin(), items.end()); }

// A call's arguments as a value, or as the text that a model wrote if that is not JSON.
[[nodiscard]] inline Json arguments_report(const std::string& arguments) {
  return parse_json(arguments).value_or(arguments);
}

}  // namespace perdure
