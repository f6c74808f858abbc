#pragma once

// JSON as a value that owns all its parts, and as text. Threads may share a value that none
// changes. Reading a part that is absent or of another type gives something empty, and never
// throws.

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace perdure {

// A JSON value that keeps each number as the digits it was written with, and keys in their order.
// Boost.JSON parses it, but its own value type would round 2^64+1 and print 0.7 differently from
// version to version, which would change payments and the bytes of past requests.
class Json {
 public:
  struct Number {
    std::string digits;
    bool operator==(const Number&) const = default;
  };
  struct Member;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;

  // Implicit, so that a document can be written as a literal.
  Json();
  Json(bool value);
  template <std::integral Integer>
  Json(Integer value) : Json(Number{std::to_string(value)}) {}
  Json(Number value);
  Json(const char* value);
  Json(std::string_view value);
  Json(std::string value);
  Json(Array value);
  Json(Object value);

  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_bool() const;
  [[nodiscard]] bool is_number() const;
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_object() const;

  // On a value of another type, these give false, nothing, or something empty.
  [[nodiscard]] bool is_true() const;
  [[nodiscard]] std::optional<std::int64_t> integer() const;
  [[nodiscard]] std::optional<double> number() const;
  [[nodiscard]] const std::string& digits() const;
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] const Array& items() const;
  [[nodiscard]] const Object& members() const;

  // The last member with this key; if there is none, nullptr and null.
  [[nodiscard]] const Json* find(std::string_view key) const;
  [[nodiscard]] const Json& operator[](std::string_view key) const;

  // Replaces or appends a member. Null becomes an object first.
  void set(std::string_view key, Json value);

  // Compares spelling: key order and digits count. See canonical() for meaning.
  bool operator==(const Json& other) const;

 private:
  std::variant<std::monostate, bool, Number, std::string, Array, Object> value_;
};

struct Json::Member {
  std::string key;
  Json value;
  bool operator==(const Member&) const = default;
};

inline constexpr std::size_t max_json_depth = 100;

struct JsonFault {
  std::string what;
  std::optional<std::size_t> offset;  // Nothing if the text is too large as a whole.
};

[[nodiscard]] std::string describe(const JsonFault& fault);

// Nothing unless `text` is one JSON value in UTF-8, within max_json_depth and of at most eight
// million values; then `fault`, if given, is set.
[[nodiscard]] std::optional<Json> parse_json(std::string_view text, JsonFault* fault = nullptr);

// The same, with the comments and trailing commas that editors allow in their settings.
[[nodiscard]] std::optional<Json> parse_json_with_comments(std::string_view text, JsonFault* fault);

// For text that was already checked, which may be larger and four times as deep. Throws a `damaged`
// Error otherwise.
[[nodiscard]] Json parse_stored_json(std::string_view text);

// Always valid JSON: bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string serialize(const Json& value);

// One spelling for equal values: keys sorted, and 17, 17.0 and 1.7e1 written alike.
[[nodiscard]] std::string canonical(const Json& value);

// A string as it is, anything else serialized.
[[nodiscard]] std::string as_text(const Json& value);

// Of a list of strings.
[[nodiscard]] std::vector<std::string> texts_in(const Json& list);

enum class LoneSurrogate {
  replaced,  // By U+FFFD.
  as_text,   // Its backslash is escaped, so a string that is itself JSON still holds the escape.
};

// Half a surrogate pair is legal JSON that Boost.JSON rejects, and servers do send it. Gives `json`
// as UTF-8 without one.
[[nodiscard]] std::string mend_json(std::string_view json, LoneSurrogate how);

}  // namespace perdure
