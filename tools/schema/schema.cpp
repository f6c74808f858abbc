#include "tools/schema/schema.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "support/regex.hpp"
#include "support/text.hpp"
#include "tools/schema/keywords.hpp"

namespace perdure {
namespace {

// Counted, not timed, so that the same arguments always get the same answer. About a second's work.
constexpr std::int64_t max_steps = 100'000'000;
constexpr std::size_t steps_per_schema = 200;
constexpr std::size_t steps_per_pattern = 50'000;  // A short one can compile to 64 KiB.
constexpr std::size_t steps_per_format = 1000;
constexpr std::size_t max_depth = 4 * max_json_depth;
constexpr std::size_t longest_quote = 200;

std::string member_path(const std::string& path, std::string_view key) {
  return fmt::format("{}.{}", path, brief(key, longest_quote));
}

std::string item_path(const std::string& path, std::size_t index) {
  return fmt::format("{}[{}]", path, index);
}

// The path to it from `value`. It is spelt only once it is found, as paths can be long and many.
std::optional<std::string> find_repeated_key(const Json& value) {
  std::set<std::string_view> keys;
  for (const auto& [key, member] : value.members()) {
    if (!keys.insert(key).second) {
      return member_path("", key);
    }
    if (const std::optional<std::string> rest = find_repeated_key(member)) {
      return member_path("", key) + *rest;
    }
  }
  for (std::size_t i = 0; i < value.items().size(); ++i) {
    if (const std::optional<std::string> rest = find_repeated_key(value.items()[i])) {
      return item_path("", i) + *rest;
    }
  }
  return std::nullopt;
}

bool is_unenforced(const Json::Member& keyword) {
  return is_among(keyword.key, {"contains", "dependencies", "dependentRequired", "dependentSchemas",
                                "propertyNames", "unevaluatedItems", "unevaluatedProperties"});
}

// The steps that it takes to find a schema's keywords, and to read its bounds and types.
std::size_t steps_to_read(const Json& schema) {
  std::size_t steps = steps_per_schema + schema["type"].text().size();
  for (const Json::Member& keyword : schema.members()) {
    steps += 10 + keyword.value.digits().size();
  }
  for (const Json& type : schema["type"].items()) {
    steps += 10 + type.text().size();
  }
  return steps;
}

// One schema applied to one value.
struct Application {
  const Json& schema;
  const Json& value;
  std::string path;
  std::size_t depth = 0;
};

Application inside(const Application& at, const Json& schema, const Json& value, std::string path) {
  return {.schema = schema, .value = value, .path = std::move(path), .depth = at.depth + 1};
}

Application against(const Application& at, const Json& schema) {
  return inside(at, schema, at.value, at.path);
}

class Validator {
 public:
  Validator(const Json& root, Formats formats) : references_(root), formats_(formats) {}

  // Gives up by throwing, as `not` would turn a refusal into a pass.
  Refusal check(const Application& at) {
    if (at.depth > max_depth) {
      throw bad_input("the schema refers to itself too deeply");
    }
    spend(steps_to_read(at.schema) + at.path.size() + at.value.digits().size());
    doubts_ += std::ranges::any_of(at.schema.members(), is_unenforced) ? 1 : 0;
    if (at.schema.is_bool()) {
      return at.schema.is_true() ? Refusal() : at.path + " is not allowed";
    }
    if (Refusal refusal = check_type(at.schema, at.value, at.path)) {
      return refusal;
    }
    for (const auto part : {&Validator::check_choices, &Validator::check_content,
                            &Validator::check_all, &Validator::check_condition}) {
      if (Refusal refusal = (this->*part)(at)) {
        return refusal;
      }
    }
    Refusal refusal = check_alternatives(at, "anyOf");
    return refusal ? refusal : check_alternatives(at, "oneOf");
  }

 private:
  void spend(std::size_t steps) {
    steps_ -= static_cast<std::int64_t>(steps);
    if (steps_ < 0) {
      throw bad_input("it takes too many steps");
    }
  }

  std::string spelling(const Json& value) {
    std::string text = canonical(value);
    spend((text.size() + 1) * 10);
    return text;
  }

  bool matches(const std::string& pattern, std::string_view text) {
    spend(pattern.size());
    const auto [entry, added] = patterns_.try_emplace(pattern);
    std::optional<Regex>& regex = entry->second;
    if (added) {
      spend(steps_per_pattern);
      regex = Regex::compile(pattern);
    }
    const Regex::Found found = regex ? regex->search(text, steps_) : Regex::Found::gave_up;
    if (found == Regex::Found::gave_up) {
      throw bad_input(fmt::format("the pattern {} {}", brief(pattern, longest_quote),
                                  regex ? "takes too many steps" : "is malformed"));
    }
    return found == Regex::Found::yes;
  }

  Refusal check_choices(const Application& at) {
    const Json* only = at.schema.find("const");
    const Json* choices = at.schema.find("enum");
    if (only == nullptr && choices == nullptr) {
      return std::nullopt;
    }
    const std::string given = spelling(at.value);
    const auto is_given = [&](const Json& choice) { return spelling(choice) == given; };
    if (only != nullptr && !is_given(*only)) {
      return fmt::format("{} must be {}", at.path, brief(serialize(*only), longest_quote));
    }
    if (choices != nullptr && std::ranges::none_of(choices->items(), is_given)) {
      return fmt::format("{} must be one of {}", at.path,
                         brief(serialize(*choices), longest_quote));
    }
    return std::nullopt;
  }

  Refusal check_content(const Application& at) {
    if (at.value.is_number()) {
      return check_number(at.schema, at.value, at.path);
    }
    if (at.value.is_string()) {
      return check_string(at);
    }
    if (at.value.is_array()) {
      return check_array(at);
    }
    return at.value.is_object() ? check_object(at) : Refusal();
  }

  Refusal check_string(const Application& at) {
    const std::string& text = at.value.text();
    spend(text.size() / 4);
    const Json& pattern = at.schema["pattern"];
    if (pattern.is_string() && !matches(pattern.text(), text)) {
      return fmt::format("{} must match {}", at.path, brief(pattern.text(), longest_quote));
    }
    if (const Json* name = at.schema.find("format")) {
      const Format* format = formats_ == Formats::enforced ? find_format(name->text()) : nullptr;
      doubts_ += format == nullptr ? 1 : 0;
      spend(format == nullptr ? 0 : steps_per_format + text.size());
      if (format != nullptr && !format->fits(text)) {
        return fmt::format("{} must have the format {}, as in {}", at.path, format->name,
                           format->example);
      }
    }
    return check_size(at.schema, at.path, "Length", count_characters(text), "characters");
  }

  Refusal check_array(const Application& at) {
    // Before draft 2020-12, prefixItems was an array under `items`.
    const bool old_tuple = at.schema["items"].is_array();
    const Json::Array& prefix = at.schema[old_tuple ? "items" : "prefixItems"].items();
    const Json& rest = at.schema[old_tuple ? "additionalItems" : "items"];
    const bool unique = at.schema["uniqueItems"].is_true();
    const Json::Array& items = at.value.items();
    std::set<std::string> seen;
    for (std::size_t i = 0; i < items.size(); ++i) {
      const Json& schema = i < prefix.size() ? prefix[i] : rest;
      if (Refusal refusal = check(inside(at, schema, items[i], item_path(at.path, i)))) {
        return refusal;
      }
      if (unique && !seen.insert(spelling(items[i])).second) {
        return item_path(at.path, i) + " repeats an earlier item";
      }
    }
    return check_size(at.schema, at.path, "Items", items.size(), "items");
  }

  // Members come before `required`, so that a misspelt name is reported with its correction.
  Refusal check_object(const Application& at) {
    const Json::Object& members = at.value.members();
    for (const Json::Member& member : members) {
      if (Refusal refusal = check_member(at, member)) {
        return refusal;
      }
    }
    for (const Json& name : at.schema["required"].items()) {
      spend(members.size() + name.text().size());
      if (at.value.find(name.text()) == nullptr) {
        return member_path(at.path, name.text()) + " is required";
      }
    }
    return check_size(at.schema, at.path, "Properties", members.size(), "properties");
  }

  Refusal check_member(const Application& at, const Json::Member& member) {
    const Json& properties = at.schema["properties"];
    spend(properties.members().size() + at.schema.members().size());
    std::vector<const Json*> schemas;
    if (const Json* named = properties.find(member.key)) {
      schemas.push_back(named);
    }
    for (const auto& [pattern, schema] : at.schema["patternProperties"].members()) {
      if (matches(pattern, member.key)) {
        schemas.push_back(&schema);
      }
    }
    if (schemas.empty()) {
      const Json& additional = at.schema["additionalProperties"];
      if (additional == Json(false)) {
        return unknown_property(at, member.key);
      }
      schemas.push_back(&additional);
    }
    for (const Json* schema : schemas) {
      if (Refusal refusal =
              check(inside(at, *schema, member.value, member_path(at.path, member.key)))) {
        return refusal;
      }
    }
    return std::nullopt;
  }

  std::string unknown_property(const Application& at, const std::string& key) {
    std::vector<std::string> known;
    for (const Json::Member& property : at.schema["properties"].members()) {
      spend(property.key.size() * (key.size() + 1));
      known.push_back(property.key);
    }
    std::string hint = did_you_mean(key, known);
    if (hint.empty() && !known.empty()) {
      hint = "; there are " + brief(join(known, ", "), longest_quote);
    }
    return fmt::format("{} is not a known property{}", member_path(at.path, key), hint);
  }

  Refusal check_all(const Application& at) {
    for (const Json& schema : at.schema["allOf"].items()) {
      if (Refusal refusal = check(against(at, schema))) {
        return refusal;
      }
    }
    const Json* ref = at.schema.find("$ref");
    if (ref == nullptr) {
      return std::nullopt;
    }
    spend(ref->text().size());
    const Json* target = references_.follow(ref->text());
    if (target == nullptr) {
      throw bad_input("a $ref leads nowhere");
    }
    return check(against(at, *target));
  }

  Refusal check_condition(const Application& at) {
    if (const Json* banned = at.schema.find("not");
        banned != nullptr && fit(at, *banned) == Fit::yes) {
      return fmt::format("{} must not match {}", at.path, brief(spelling(*banned), longest_quote));
    }
    const Json* condition = at.schema.find("if");
    const Fit met = condition == nullptr ? Fit::maybe : fit(at, *condition);
    return met == Fit::maybe ? Refusal()
                             : check(against(at, at.schema[met == Fit::yes ? "then" : "else"]));
  }

  // Where to fit is to be refused, a keyword that is not enforced must not count as met.
  enum class Fit { no, maybe, yes };
  Fit fit(const Application& at, const Json& schema) {
    const std::size_t before = doubts_;
    if (check(against(at, schema))) {
      return Fit::no;
    }
    return doubts_ == before ? Fit::yes : Fit::maybe;
  }

  Refusal check_alternatives(const Application& at, std::string_view keyword) {
    const Json* alternatives = at.schema.find(keyword);
    if (alternatives == nullptr) {
      return std::nullopt;
    }
    const std::size_t doubts_before = doubts_;
    std::vector<std::string> reasons;
    for (const Json& schema : alternatives->items()) {
      if (const Refusal refusal = check(against(at, schema))) {
        reasons.push_back(brief(*refusal, longest_quote));
      } else if (keyword == "anyOf") {
        return std::nullopt;
      }
    }
    const std::size_t fitting = alternatives->items().size() - reasons.size();
    if (fitting == 0) {
      return fmt::format("{} fits none of its alternatives: {}", at.path,
                         brief(join(reasons, "; or "), 5 * longest_quote));
    }
    return fitting == 1 || doubts_ > doubts_before
               ? Refusal()
               : fmt::format("{} must fit exactly one of its alternatives, not {}", at.path,
                             fitting);
  }

  References references_;
  Formats formats_;
  std::size_t doubts_ = 0;  // Schemas met that say more than is enforced.
  std::int64_t steps_ = max_steps;
  std::map<std::string, std::optional<Regex>> patterns_;
};

}  // namespace

Refusal validate(const Json& schema, const Json& value, const std::string& name, Formats formats) {
  if (const std::optional<std::string> repeated = find_repeated_key(value)) {
    return name + *repeated + " is given more than once";
  }
  try {
    return Validator(schema, formats).check({.schema = schema, .value = value, .path = name});
  } catch (const Error& error) {
    return fmt::format("the {} cannot be checked against the schema: {}", name, error.what());
  }
}

}  // namespace perdure
