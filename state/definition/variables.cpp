#include "state/definition/variables.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {

const Variable* find_variable(const Variables& variables, std::string_view name) {
  const auto found = std::ranges::find(variables, name, &Variable::name);
  return found == variables.end() ? nullptr : &*found;
}

void assign(Variables& variables, const Variables& changes, Seq seq) {
  for (Variable change : changes) {
    change.set_at = seq;
    const auto found = std::ranges::find(variables, change.name, &Variable::name);
    if (found == variables.end()) {
      variables.push_back(std::move(change));
    } else {
      *found = std::move(change);
    }
  }
}

std::string user_in(const Variables& given) {
  const Variable* variable = find_variable(given, "user");
  const Json value = variable != nullptr ? parse_stored_json(variable->value) : Json();
  return value.is_null() ? "" : as_text(value);
}

bool replaces(const Variable& filed, const Variables& known) {
  const Variable* old = find_variable(known, filed.name);
  return old == nullptr || old->lifted ||
         (old->is_default && filed.is_default && old->value != filed.value);
}

bool is_variable_name(std::string_view name) {
  const auto allowed = [](char c) {
    return is_alphanumeric(c) || c == '_' || c == '-' || c == '.' || !is_ascii(c);
  };
  return !name.empty() && name.size() <= 64 && std::ranges::all_of(name, allowed) && is_utf8(name);
}

Refusal check_assignment(const Variables& variables, const Variables& changes) {
  std::size_t count = variables.size();
  for (const Variable& change : changes) {
    const std::string& name = change.name;
    if (!is_variable_name(name)) {
      return fmt::format("'{}' is not a variable name: use up to 64 letters, digits, _, - and .",
                         brief(name, 80));
    }
    if (!parse_json(change.value)) {
      return fmt::format("the value of '{}' is not JSON", name);
    }
    if (find_variable(variables, name) == nullptr && ++count > max_variables) {
      return fmt::format("a session holds at most {} variables", max_variables);
    }
  }
  return {};
}

Variable variable_from_output(std::string name, std::string_view output) {
  if (const auto json = parse_json(output); json && (json->is_object() || json->is_array())) {
    return {std::move(name), serialize(*json)};
  }
  return {std::move(name), serialize(output.substr(0, output.find_last_not_of("\r\n") + 1))};
}

}  // namespace perdure
