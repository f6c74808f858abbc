#pragma once

// A condition as a session stores it. tools/schema/condition.hpp reads and evaluates one.

#include <string>

namespace perdure {

struct Condition {
  std::string value;   // JSON text, whose strings are templates.
  std::string schema;  // A JSON object of the keywords that the value has to fit.
  bool operator==(const Condition&) const = default;
};

}  // namespace perdure
