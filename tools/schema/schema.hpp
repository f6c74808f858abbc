#pragma once

// JSON Schema, for arguments and answers. The functions keep no state, so any thread may call them.

#include <map>
#include <string>
#include <string_view>

#include "support/error.hpp"
#include "support/json.hpp"

namespace perdure {

// Refuses a JSON Schema that validate() could not apply: a keyword of the wrong type, an unknown
// `type`, a pattern that does not compile, or a $ref that is remote or leads nowhere.
[[nodiscard]] Refusal check_schema(const Json& schema);

// By the standard `format` only describes a value, so what has already been done is not held to it.
enum class Formats { enforced, ignored };

// Says where and how `value`, which it calls `name`, fails the schema, in words that let a model
// correct it. An object that repeats a key always fails, since a tool might read another of the
// values than a person approved. Time and depth are bounded whatever the schema and the value.
[[nodiscard]] Refusal validate(const Json& schema, const Json& value,
                               const std::string& name = "arguments",
                               Formats formats = Formats::enforced);

// Models write "3" for 3, and a list as its JSON. Gives `value` with each such string decoded,
// where the schema allows no string and does allow what the string spells. Time and depth are
// bounded.
[[nodiscard]] Json decode_strings(const Json& schema, const Json& value);

// Finds the parts of one schema, which outlives it. A schema may refer thousands of times to
// thousands of definitions, so it indexes each object that a reference goes through. Nothing is
// ever fetched. An instance is for one thread.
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
