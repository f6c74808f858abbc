#include "runtime/service/types/fields.hpp"

#include <string_view>
#include <utility>

namespace perdure {

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

Json arguments_value(const std::string& arguments) {
  return parse_json(arguments).value_or(arguments);
}

Json object_of(const Variables& variables) {
  Json::Object values;
  for (const Variable& variable : variables) {
    values.push_back({variable.name, parse_stored_json(variable.value)});
  }
  return values;
}

Variables variables_in(const Json& object) {
  Variables variables;
  for (const auto& [name, value] : object.members()) {
    const Variables one = {{name, serialize(value)}};
    if (const Refusal refusal = check_assignment(variables, one)) {
      throw bad_input(*refusal);
    }
    assign(variables, one);
  }
  return variables;
}

Image image_at(const std::string& url) {
  constexpr std::string_view marker = ";base64,";
  const std::size_t start = url.starts_with("data:") ? url.find(marker) : std::string::npos;
  std::optional<Image> image = start == std::string::npos
                                   ? std::nullopt
                                   : checked_image({.base64 = url.substr(start + marker.size())});
  if (!image) {
    throw bad_input(
        "an image must be a data: URL that holds a PNG, JPEG, GIF or WebP of at most 3.75 MiB");
  }
  return std::move(*image);
}

}  // namespace perdure
