#include "support/json.hpp"

#include "testing.hpp"

namespace perdure {

TEST_CASE("numbers keep their digits") {
  const std::string text = R"({"a":[9007199254740993,18446744073709551617,0.7,-0,1E400,1.10]})";
  CHECK(serialize(parse_stored_json(text)) == text);
  CHECK(serialize(parse_stored_json(" 18446744073709551617 ")) == "18446744073709551617");
  CHECK(serialize(parse_stored_json("-12.50")) == "-12.50");
}

TEST_CASE("nesting and key order survive a round trip") {
  const std::string text = R"({"z":{"y":[{"x":[]},{}],"":null},"a":[true,false,"\u0000\n"]})";
  CHECK(serialize(parse_stored_json(text)) == text);
}

TEST_CASE("bytes that are not UTF-8 serialize as valid JSON") {
  CHECK(serialize(std::string("a\0b\xFF", 4)) == "\"a\\u0000b\xEF\xBF\xBD\"");
}

TEST_CASE("text that is not one JSON value is refused with a reason") {
  const std::string text = GENERATE(as<std::string>(), "", "{", "{} {}", "\"\\ud800\"", "\"\xFF\"",
                                    std::string(1000, '[') + std::string(1000, ']'));
  JsonFault fault;
  CHECK_FALSE(parse_json(text, &fault));
  CHECK_THAT(describe(fault), says("at byte"));
}

TEST_CASE("equal values have one canonical spelling") {
  const auto spelled = [](std::string_view text) { return canonical(parse_stored_json(text)); };
  CHECK(spelled(R"({"b":170,"a":-0.0})") == spelled(R"({"a":0,"b":1.70e+2})"));
  CHECK(spelled("18446744073709551617") != spelled("18446744073709551616"));
  CHECK(spelled("-1") != spelled("1"));
}

TEST_CASE("a value at the limit of depth reads back from inside a stored one") {
  const std::string deepest = std::string(max_json_depth, '[') + std::string(max_json_depth, ']');
  const Json wrapped = Json::Object{{"kept", parse_json(deepest).value()}};
  CHECK_FALSE(parse_json(serialize(wrapped)));
  CHECK(serialize(parse_stored_json(serialize(wrapped))) == R"({"kept":)" + deepest + "}");
}

TEST_CASE("a text cannot fill memory with small values") {
  std::string text = "[";
  for (int i = 0; i < 8'000'000; ++i) {
    text += "0,";
  }
  JsonFault fault;
  CHECK_FALSE(parse_json(text + "0]", &fault));
  CHECK(describe(fault) == "more than 8000000 values");
}

}  // namespace perdure
