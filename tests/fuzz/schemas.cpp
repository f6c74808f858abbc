// An input is a schema on its first line, and a value on each of the others.

#include <algorithm>
#include <array>
#include <optional>

#include "support/text.hpp"
#include "target.hpp"
#include "tools/schema/keywords.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

// A refusal goes to the model, so it is text.
bool is_fit(const Refusal& refusal) { return !refusal || (!refusal->empty() && is_utf8(*refusal)); }

// Nothing if the validator gave up.
std::optional<bool> passes(const Json& schema, const Json& value) {
  const Refusal refusal = validate(schema, value);
  PERDURE_CHECK(is_fit(refusal));
  if (refusal && refusal->starts_with("the arguments cannot be checked")) {
    PERDURE_CHECK(!refusal->ends_with("a $ref leads nowhere") || check_schema(schema));
    return std::nullopt;
  }
  return !refusal;
}

bool gives_up_or_says(std::optional<bool> verdict, bool wanted) {
  return verdict.value_or(wanted) == wanted;
}

void check_laws(const Json& schema, const Json& value) {
  const std::optional<bool> verdict = passes(schema, value);
  if (!verdict) {
    return;
  }
  // The order of keys and the spelling of numbers mean nothing.
  const Json respelt = parse_stored_json(canonical(value));
  PERDURE_CHECK(gives_up_or_says(passes(schema, respelt), *verdict));
  PERDURE_CHECK(gives_up_or_says(passes(Json::Object{{"const", value}}, respelt), true));

  // Inside another schema, a $ref would lead elsewhere.
  const std::string text = serialize(schema);
  const auto has = [&](const char* word) { return text.find(word) != std::string::npos; };
  // A value that passes only for want of enforcement is not sure to fit, so it passes `not` too.
  constexpr std::array unenforced = {"\"contains\"", "\"dependen", "\"format\"",
                                     "\"propertyNames\"", "\"unevaluated"};
  if (!has("$ref") && (!*verdict || std::ranges::none_of(unenforced, has))) {
    PERDURE_CHECK(gives_up_or_says(passes(Json::Object{{"not", schema}}, value), !*verdict));
    PERDURE_CHECK(gives_up_or_says(
        passes(Json::Object{{"oneOf", Json::Array{schema, true}}}, value), !*verdict));
  }
}

// Exact arithmetic agrees with the machine's wherever that can tell.
void check_arithmetic(const Json& left, const Json& right) {
  const std::optional<double> a = left.number();
  const std::optional<double> b = right.number();
  if (a && b && *a != *b) {
    PERDURE_CHECK(compare_numbers(left, right) == (*a <=> *b));
  }
  if (left.integer() && right.integer() && is_divisor(right)) {
    PERDURE_CHECK(is_multiple(left, right) == (*left.integer() % *right.integer() == 0));
  }
}

}  // namespace

void fuzz(std::string_view input) {
  std::optional<Json> schema;
  Json previous;
  for (const std::string_view line : lines(input)) {
    const std::optional<Json> value = parse_json(line);
    if (!value) {
      continue;
    }
    PERDURE_CHECK(parse_json(serialize(*value)) == value);
    if (!schema) {
      // One that is refused is applied too, as a bundle's schemas are not checked first.
      schema = value;
      PERDURE_CHECK(is_fit(check_schema(*schema)));
    } else if (!validate(true, *value)) {  // It repeats no key.
      check_laws(*schema, *value);
      check_arithmetic(*value, previous);
      previous = *value;
    }
  }
}

}  // namespace perdure
