#include "support/saved_text.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "support/text.hpp"

namespace perdure {
namespace {

// UTF-16 without a byte order mark can pass for UTF-8, but for its NULs.
bool is_text(std::string_view bytes) {
  return bytes.find('\0') == std::string_view::npos && is_utf8(bytes);
}

// What editors let through, and what comes along from a chat, where the parser stopped.
std::string_view usual_slip(std::string_view before, std::string_view after) {
  if (after.starts_with('/') || after.starts_with('#')) {
    return "; take out the comment";
  }
  if (after.starts_with("```")) {
    return "; take out the code fence";
  }
  const bool closes = after.starts_with('}') || after.starts_with(']');
  return closes && trim(before).ends_with(',') ? "; take out the comma before the bracket" : "";
}

Json json_from(std::string_view text, std::string_view name, std::size_t first_line,
               std::string_view otherwise, decltype(&parse_json) parse = parse_json) {
  JsonFault fault;
  if (std::optional<Json> value = parse(text, &fault)) {
    return std::move(*value);
  }
  if (!fault.offset) {
    throw error_at_line(name, first_line, fault.what);
  }
  const std::string_view before = text.substr(0, *fault.offset);
  const std::string_view slip = usual_slip(before, text.substr(before.size()));
  throw error_at_line(name, first_line + std::ranges::count(before, '\n'),
                      fmt::format("not JSON: {} in column {}{}", fault.what,
                                  count_characters(before.substr(before.rfind('\n') + 1)) + 1,
                                  slip.empty() ? otherwise : slip));
}

}  // namespace

Error error_at_line(std::string_view name, std::size_t line, std::string_view message) {
  return bad_input(fmt::format("{}{}{}: {}", name, name.empty() ? "line " : ":", line, message));
}

std::string saved_text(std::string_view bytes, std::string_view name) {
  std::string text = as_typed(bytes);
  if (!is_text(text)) {
    each_line(text, [&](std::string_view line, std::size_t number) {
      if (!is_text(line)) {
        throw error_at_line(name, number, "not text in UTF-8; save the file as UTF-8");
      }
      return true;
    });
  }
  return text;
}

Json saved_json(std::string_view text, std::string_view name) {
  return json_from(text, name, 1, "");
}

Json saved_settings(std::string_view text, std::string_view name) {
  return json_from(text, name, 1, "", parse_json_with_comments);
}

void read_json_lines(std::string_view text, std::string_view name,
                     const std::function<void(Json)>& take) {
  each_line(text, [&](std::string_view line, std::size_t number) {
    if (trim(line).empty()) {
      return true;
    }
    Json value = json_from(line, name, number, "; each line must be one JSON object");
    try {
      take(std::move(value));
    } catch (const Error& error) {
      throw error_at_line(name, number, error.what());
    }
    return true;
  });
}

}  // namespace perdure
