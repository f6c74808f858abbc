#include "tools/schema/references.hpp"

#include <string>

#include "support/net/http.hpp"
#include "support/text.hpp"

namespace perdure {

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

}  // namespace perdure
