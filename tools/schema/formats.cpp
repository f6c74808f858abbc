#include "tools/schema/formats.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <string>

#include <arpa/inet.h>

#include "support/regex.hpp"

namespace perdure {
namespace {

bool matches(std::string_view pattern, std::string_view text) {
  std::int64_t steps = 100'000;
  return Regex::compile(pattern).value().search(text, steps) == Regex::Found::yes;
}

bool is_date(std::string_view text) {
  if (!matches("^[0-9]{4}-[0-9]{2}-[0-9]{2}$", text)) {
    return false;
  }
  const auto number = [&](std::size_t at) { return std::stoi(std::string(text.substr(at))); };
  return (std::chrono::year(number(0)) / number(5) / number(8)).ok();
}

// RFC 3339, but the offset may be left out, as Python's naive times have the same format's name.
bool is_time(std::string_view text) {
  return matches(R"(^([01][0-9]|2[0-3]):[0-5][0-9]:([0-5][0-9]|60)(\.[0-9]+)?)"
                 "([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])?$",
                 text);
}

bool is_date_time(std::string_view text) {
  return text.find_first_of("Tt ") == 10 && is_date(text.substr(0, 10)) && is_time(text.substr(11));
}

bool is_duration(std::string_view text) {
  return matches(R"(^-?P(?=.)([0-9]+Y)?([0-9]+M)?([0-9]+W)?([0-9]+D)?)"
                 R"((T(?=.)([0-9]+H)?([0-9]+M)?([0-9]+(\.[0-9]+)?S)?)?$)",
                 text);
}

bool is_hostname(std::string_view text) {
  return text.size() <= 254 && matches(R"(^((?!-)[\p{L}\p{M}\p{N}-]{1,63}(?<!-)(\.|$))+$)", text);
}

bool is_email(std::string_view text) {
  const std::size_t at = text.rfind('@');
  return at <= 64 && is_hostname(text.substr(at + 1)) &&
         matches(R"(^("[^"]+"|[^\s@".,:;<>()]+(\.[^\s@".,:;<>()]+)*)$)", text.substr(0, at));
}

bool is_uri(std::string_view text) {
  return matches("^[A-Za-z][A-Za-z0-9+.-]*:", text.substr(0, 100)) &&
         text.find_first_of(" \t\r\n<>\"") == std::string_view::npos;
}

bool is_uuid(std::string_view text) {
  return matches("^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$", text);
}

template <int Family>
bool is_address(std::string_view text) {
  in6_addr address{};
  return text.find('\0') == std::string_view::npos &&
         inet_pton(Family, std::string(text).c_str(), &address) == 1;
}

constexpr auto formats = std::to_array<Format>({
    {"date", "2027-01-31", is_date},
    {"time", "14:30:00Z", is_time},
    {"date-time", "2027-01-31T14:30:00Z", is_date_time},
    {"duration", "P3DT4H", is_duration},
    {"email", "ada@example.com", is_email},
    {"hostname", "example.com", is_hostname},
    {"ipv4", "192.0.2.1", is_address<AF_INET>},
    {"ipv6", "2001:db8::1", is_address<AF_INET6>},
    {"uri", "https://example.com/a", is_uri},
    {"uuid", "123e4567-e89b-12d3-a456-426614174000", is_uuid},
});

}  // namespace

const Format* find_format(std::string_view name) {
  const auto* found = std::ranges::find(formats, name, &Format::name);
  return found == formats.end() ? nullptr : found;
}

}  // namespace perdure
