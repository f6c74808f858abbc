#include "tools/schema/schema.hpp"

#include <fmt/format.h>

#include "support/regex.hpp"
#include "support/text.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

std::string verdict(const std::string& schema, const std::string& value) {
  const Json parsed = parse_stored_json(schema);
  REQUIRE(check_schema(parsed).value_or("sound") == "sound");
  return validate(parsed, parse_stored_json(value)).value_or("valid");
}

std::string repeated(const std::string& text, std::size_t count, std::string_view separator = "") {
  return join(std::vector(count, text), separator);
}

}  // namespace

TEST_CASE("each keyword passes what fits and explains what does not") {
  using Text = std::string;
  const auto [schema, fitting, failing, why] = GENERATE(table<Text, Text, Text, Text>({
      {R"({"type":"integer"})", "1.0e400", "18446744073709551617.5", "integer, not number"},
      {R"({"type":["number","null"]})", "3", R"("3")", "number or null, not string"},
      {R"({"enum":["a",{"x":1,"y":2}]})", R"({"y":2.0,"x":1})", R"("b")", R"(one of ["a",)"},
      {R"({"const":null})", "null", "false", "must be null"},
      {R"({"maximum":9007199254740992})", "9007199254740992", "9007199254740993", "at most"},
      {R"({"minimum":-1.5})", "-1.25", "-10", "at least -1.5"},
      {R"({"exclusiveMinimum":0})", "1e-400", "-0.0", "above 0"},
      {R"({"exclusiveMaximum":100})", "99.9", "1e2", "below 100"},
      {R"({"multipleOf":0.01})", "19.99", "19.999", "multiple of 0.01"},
      {R"({"multipleOf":24})", "3e100", "1e100", "multiple of 24"},
      {R"({"maxLength":2})", R"("😀北")", R"("abc")", "too many characters: 3"},
      {R"({"minLength":1})", "0", R"("")", "too few characters"},
      {R"({"pattern":"^\\p{L}\\u0021$"})", R"("é!")", R"("é!\n")", "must match"},
      {R"({"required":["a"]})", R"({"a":null})", "{}", "arguments.a is required"},
      {R"({"minProperties":1})", R"({"a":1})", "{}", "too few properties"},
      {R"({"maxItems":1})", "[1]", "[1,2]", "too many items"},
      {R"({"uniqueItems":true})", R"([1,"1"])", "[1,1.0]", "arguments[1] repeats"},
      {R"({"prefixItems":[true],"items":false})", "[1]", "[1,2]", "arguments[1] is not allowed"},
      {R"({"items":[{"type":"null"}]})", "[null,1]", "[1]", "arguments[0] must be of type null"},
      {R"({"patternProperties":{"^x":{"const":1}},"additionalProperties":{"const":2}})",
       R"({"x1":1,"y":2})", R"({"y":1})", "arguments.y must be 2"},
      {R"({"allOf":[{"minimum":1},{"maximum":2}]})", "2", "3", "at most 2"},
      {R"({"anyOf":[{"type":"null"},{"minimum":1}]})", "1", "0", "; or arguments must be at least"},
      {R"({"oneOf":[{"minimum":1},{"minimum":2}]})", "1", "2", "exactly one"},
      {R"({"not":{"type":"null"}})", "1", "null", "must not match"},
      {R"({"if":{"minimum":5},"then":{"const":7},"else":false})", "7", "1", "not allowed"},
      {R"({"$defs":{"a/<b>":{"minimum":1}},"$ref":"#/$defs/a~1%3Cb%3E"})", "1", "0", "at least 1"},
      {R"({"definitions":{"a":true},"$ref":"#/definitions/a","maximum":1})", "1", "2", "at most 1"},
      {R"({"type":"array","items":{"$ref":"#"},"format":7})", "[[],[[]]]", "[[],[1]]", "[1][0]"},
  }));
  CAPTURE(schema);
  CHECK(verdict(schema, fitting) == "valid");
  CHECK_THAT(verdict(schema, failing), says(why));
}

TEST_CASE("the common formats are enforced, and others are not") {
  using Texts = std::vector<std::string>;
  const auto [format, fitting, failing] = GENERATE(table<std::string, Texts, Texts>({
      {"date", {"2028-02-29"}, {"next Tuesday", "2027-02-29", "2027-1-2", "2027-01-02\n", ""}},
      {"time", {"23:59:60.5+01:00", "09:00:00"}, {"noon", "24:00:00", "09:00"}},
      {"date-time", {"2027-01-02T09:00:00Z"}, {"2027-01-02", "2027-13-02T09:00:00Z"}},
      {"duration", {"P1Y2M", "PT0.5S"}, {"P", "P1DT", "3 days"}},
      {"email", {"a.b+c@例え.jp"}, {"unknown", "a@", "@b.c", "Ada <a@b.c>", "a..b@c.d"}},
      {"hostname", {"a-b.example"}, {"-a.example", "a..b", "a b", ""}},
      {"ipv4", {"192.0.2.1"}, {"192.0.2.256", "192.0.2"}},
      {"ipv6", {"2001:db8::1"}, {"2001:::1", "192.0.2.1"}},
      {"uri", {"mailto:a@b.c", "https://a.example/?b=c#d"}, {"a.example", "see: the docs"}},
      {"uuid", {"123E4567-e89b-12d3-a456-426614174000"}, {"123e4567"}},
      {"colour", {"anything"}, {}},
  }));
  const std::string schema = serialize(Json::Object{{"format", format}});
  for (const std::string& text : fitting) {
    CHECK(verdict(schema, serialize(text)) == "valid");
  }
  for (const std::string& text : failing) {
    CAPTURE(text);
    CHECK_THAT(verdict(schema, serialize(text)), says("must have the format " + format));
    CHECK_FALSE(validate(parse_stored_json(schema), text, "output", Formats::ignored));
  }
  CHECK(verdict(schema, "7") == "valid");
}

TEST_CASE("a misspelt property is answered with the nearest one") {
  CHECK(verdict(
            R"({"properties":{"invoice":{}},"required":["invoice"],"additionalProperties":false})",
            R"({"invoce":1})") ==
        "arguments.invoce is not a known property; did you mean 'invoice'?");
}

TEST_CASE("a repeated key fails every schema") {
  CHECK(verdict("true", R"({"pay":[{"sum":1,"sum":1000}]})") ==
        "arguments.pay[0].sum is given more than once");
}

TEST_CASE("endless work is a refusal, also under `not`") {
  CHECK_THAT(verdict(R"({"$ref":"#"})", "1"), says("cannot be checked"));
  CHECK_THAT(verdict(R"({"not":{"$ref":"#"}})", "1"), says("cannot be checked"));

  std::string levels = R"("0":false)";
  for (int i = 1; i <= 60; ++i) {
    levels += fmt::format(
        R"(,"{0}":{{"anyOf":[{{"$ref":"#/$defs/{1}"}},{{"$ref":"#/$defs/{1}"}}]}})", i, i - 1);
  }
  CHECK_THAT(verdict(R"({"$ref":"#/$defs/60","$defs":{)" + levels + "}}", "1"),
             says("too many steps"));
}

TEST_CASE("a long string passes a plain pattern, and cannot stall a quadratic one") {
  const std::string text = serialize(std::string(1'000'000, 'a'));
  CHECK(verdict(R"({"pattern":"^[a-z]+$"})", text) == "valid");
  CHECK_THAT(verdict(R"({"pattern":"[a-z]+\\d"})", text), says("too many steps"));
}

TEST_CASE("a pattern pays for what it reads in vain, and for its groups") {
  const auto search = [](const std::string& pattern, const std::string& text) {
    std::int64_t steps = 20'000;
    return Regex::compile(pattern).value().search(text, steps);
  };
  const std::string runs = repeated(std::string(999, 'a'), 3, "!");
  CHECK(search("[a-z]{999}", runs) == Regex::Found::yes);
  CHECK(search("[a-z]{1000}", runs) == Regex::Found::gave_up);
  CHECK(search(R"(^(a+)!\1!\1$)", runs) == Regex::Found::yes);
  CHECK(search(R"(^(a+!).*?\1\1\1)", runs) == Regex::Found::gave_up);
  CHECK(search("^(?:a|b)*", runs) == Regex::Found::yes);
  CHECK(search("^(?:a|b)*" + repeated("()", 200), runs) == Regex::Found::gave_up);
}

TEST_CASE("long bounds and lists of types are paid for each time that they are read") {
  const std::string numbers = '[' + repeated("1", 2000, ",") + ']';
  CHECK_THAT(verdict(R"({"items":{"maximum":)" + std::string(100'000, '9') + "}}", numbers),
             says("too many steps"));
  CHECK_THAT(
      verdict(R"({"items":{"type":[)" + repeated(R"("integer")", 5000, ",") + "]}}", numbers),
      says("too many steps"));
}

TEST_CASE("the place of a fault in a schema stays short under a long key") {
  const Json schema = parse_stored_json(R"({"properties":{")" + std::string(100'000, 'k') +
                                        R"(":{"minimum":"1"}}})");
  CHECK(check_schema(schema) == "…" + std::string(192, 'k') + "/minimum must be a number");
}

TEST_CASE("a schema that cannot be applied is refused with the place") {
  const auto [schema, why] = GENERATE(table<std::string, std::string>({
      {"[]", "# must be a schema"},
      {R"({"properties":{"a":{"type":"int"}}})", "did you mean 'integer'"},
      {R"({"properties":{"a":"string"}})", "#/properties/a must be a schema"},
      {R"({"required":"a"})", "#/required must be an array"},
      {R"({"anyOf":[{"minLength":-1}]})", "#/anyOf/0/minLength must be"},
      {R"({"multipleOf":0})", "above 0"},
      {R"({"pattern":"("})", "not a regular expression"},
      {R"({"patternProperties":{"(":true}})", "not a regular expression"},
      {R"({"$ref":"other.json#/a"})", "a part of this schema"},
      {R"({"$ref":"#/$defs/missing"})", "a part of this schema"},
      {R"({"$ref":"#/other/0","other":[{"minimum":"1"}]})", "#/other/0/minimum must be a number"},
  }));
  CHECK_THAT(check_schema(parse_stored_json(schema)).value_or("sound"), says(why));
}

TEST_CASE("a string is decoded only where the schema leaves no doubt") {
  const auto decoded = [](const std::string& schema, const std::string& value) {
    const Json whole = parse_stored_json(
        R"({"$defs": {"n": {"type": "integer"}}, "properties": {"a": )" + schema + "}}");
    return serialize(decode_strings(whole, parse_stored_json(R"({"a": )" + value + "}"))["a"]);
  };
  CHECK(decoded(R"({"type": "integer"})", R"("18446744073709551617")") == "18446744073709551617");
  CHECK(decoded(R"({"type": "boolean"})", R"("False")") == "false");
  CHECK(decoded(R"({"enum": [1, 2]})", R"("2")") == "2");
  CHECK(decoded(R"({"anyOf": [{"$ref": "#/$defs/n"}, {"type": "null"}]})", R"("null")") == "null");
  CHECK(decoded(R"({"type": "array", "items": {"$ref": "#/$defs/n"}})", R"("[\"1\", 2]")") ==
        "[1,2]");
  for (const char* open :
       {"{}", R"({"type": ["integer", "string"]})", R"({"enum": ["3", 3]})",
        R"({"anyOf": [{"type": "integer"}, {"minLength": 1}]})", R"({"$ref": "#/properties/a"})"}) {
    CHECK(decoded(open, R"("3")") == R"("3")");
  }
  for (const char* other : {R"("3.5")", R"("007")", R"("1,000")", R"("")", R"("true")"}) {
    CHECK(decoded(R"({"type": "integer"})", other) == other);
  }
}

}  // namespace perdure
