#pragma once

// Resolves $ref within one schema. Nothing is ever fetched. An instance is for one thread.

#include <map>
#include <string_view>

#include "support/json.hpp"

namespace perdure {

// Finds the parts of one schema, which outlives it. A schema may refer thousands of times to
// thousands of definitions, so it indexes each object that a reference goes through.
class References {
 public:
  explicit References(const Json& root) : root_(&root) {}

  // What a $ref such as "#/$defs/Item" names; nullptr if it is remote or absent.
  [[nodiscard]] const Json* follow(std::string_view ref);

 private:
  const Json* member_of(const Json& object, std::string_view key);

  const Json* root_;
  std::map<const Json*, std::map<std::string_view, const Json*>> members_;
};

}  // namespace perdure
