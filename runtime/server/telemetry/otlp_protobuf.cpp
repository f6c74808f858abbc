#include "runtime/server/telemetry/otlp_protobuf.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include <boost/algorithm/hex.hpp>

#include "support/error.hpp"

namespace perdure {
namespace {

enum class Type { message, text, hex_bytes, varint, fixed64 };

struct Field {
  std::string_view message;
  std::string_view name;
  std::uint64_t number;
  Type type;
  std::string_view holds;  // The message that is its value, if it is one.
};

// From opentelemetry-proto's trace_service.proto, trace.proto, resource.proto and common.proto.
constexpr auto fields = std::to_array<Field>({
    {"Request", "resourceSpans", 1, Type::message, "ResourceSpans"},
    {"ResourceSpans", "resource", 1, Type::message, "Resource"},
    {"ResourceSpans", "scopeSpans", 2, Type::message, "ScopeSpans"},
    {"Resource", "attributes", 1, Type::message, "KeyValue"},
    {"ScopeSpans", "scope", 1, Type::message, "Scope"},
    {"ScopeSpans", "spans", 2, Type::message, "Span"},
    {"Scope", "name", 1, Type::text},
    {"Span", "traceId", 1, Type::hex_bytes},
    {"Span", "spanId", 2, Type::hex_bytes},
    {"Span", "parentSpanId", 4, Type::hex_bytes},
    {"Span", "name", 5, Type::text},
    {"Span", "kind", 6, Type::varint},
    {"Span", "startTimeUnixNano", 7, Type::fixed64},
    {"Span", "endTimeUnixNano", 8, Type::fixed64},
    {"Span", "attributes", 9, Type::message, "KeyValue"},
    {"Span", "status", 15, Type::message, "Status"},
    {"Status", "code", 3, Type::varint},
    {"KeyValue", "key", 1, Type::text},
    {"KeyValue", "value", 2, Type::message, "AnyValue"},
    {"AnyValue", "stringValue", 1, Type::text},
    {"AnyValue", "intValue", 3, Type::varint},
    {"AnyValue", "arrayValue", 5, Type::message, "ArrayValue"},
    {"ArrayValue", "values", 1, Type::message, "AnyValue"},
});

void add_varint(std::string& bytes, std::uint64_t number) {
  for (; number >= 0x80U; number >>= 7U) {
    bytes += static_cast<char>(number | 0x80U);
  }
  bytes += static_cast<char>(number);
}

// JSON has a 64-bit number as a string.
std::uint64_t number_in(const Json& value) {
  return static_cast<std::uint64_t>(
      parse_json(as_text(value)).value_or(Json()).integer().value_or(0));
}

std::string encoded(std::string_view message, const Json& object);

void add_field(std::string& bytes, const Field& field, const Json& value) {
  const auto add_with_length = [&](const std::string& content) {
    add_varint(bytes, (field.number << 3U) | 2U);
    add_varint(bytes, content.size());
    bytes += content;
  };
  switch (field.type) {
    case Type::message:
      add_with_length(encoded(field.holds, value));
      break;
    case Type::text:
      add_with_length(value.text());
      break;
    case Type::hex_bytes:
      add_with_length(boost::algorithm::unhex(value.text()));
      break;
    case Type::varint:
      add_varint(bytes, field.number << 3U);
      add_varint(bytes, number_in(value));
      break;
    case Type::fixed64:
      add_varint(bytes, (field.number << 3U) | 1U);
      for (std::uint64_t number = number_in(value), shift = 0; shift < 64; shift += 8) {
        bytes += static_cast<char>(number >> shift);
      }
      break;
  }
}

std::string encoded(std::string_view message, const Json& object) {
  std::string bytes;
  for (const Json::Member& member : object.members()) {
    const auto* field = std::ranges::find_if(fields, [&](const Field& known) {
      return known.message == message && known.name == member.key;
    });
    PERDURE_CHECK(field != fields.end());
    if (!member.value.is_array()) {
      add_field(bytes, *field, member.value);
    }
    for (const Json& item : member.value.items()) {
      add_field(bytes, *field, item);
    }
  }
  return bytes;
}

}  // namespace

std::string to_protobuf(const Json& request) { return encoded("Request", request); }

}  // namespace perdure
