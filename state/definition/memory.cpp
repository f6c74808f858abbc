#include "state/definition/memory.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "state/definition/template.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_tag_bytes = 64;

bool is_blank_or_control(unsigned char c) { return c <= ' ' || c == 0x7F; }

std::string escaped(std::string_view value) {
  std::string text;
  for (const char c : value) {
    const bool plain = !is_blank_or_control(c) && c != ':' && c != '%' && c != '{' && c != '}';
    text += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned>(c));
  }
  return text;
}

}  // namespace

Refusal check_scope(std::string_view scope) {
  if (scope.empty() || scope.size() > max_scope_bytes || !is_utf8(scope) || scope.ends_with(':') ||
      scope.find("::") != std::string_view::npos ||
      scope.find_first_of("{}") != std::string_view::npos ||
      std::ranges::any_of(scope, is_blank_or_control)) {
    return fmt::format(
        "'{}' is not a scope: use at most {} bytes without spaces or braces, and leave no part "
        "between colons empty",
        brief(scope, 80), max_scope_bytes);
  }
  return {};
}

Refusal check_scope_template(std::string_view text) {
  Variables marks;
  for (const std::string& name : placeholders(text)) {
    assign(marks, {{name, R"("\u0000")"}});
  }
  const std::string marked = expand(text, marks).text + ':';
  for (std::size_t at = 0; (at = marked.find('\0', at)) != std::string::npos; ++at) {
    if (at == 0 || marked[at - 1] != ':' || marked[at + 1] != ':') {
      return fmt::format(
          "in the scope '{}', a variable must be a whole part after a colon, as in "
          "user:{{{{user}}}}, so that no value can name another scope",
          brief(text, 80));
    }
  }
  return check_scope(expand_scope(text, marks));
}

std::string expand_scope(std::string_view text, const Variables& values) {
  Variables safe = values_at(placeholders(text), values);
  for (Variable& variable : safe) {
    variable.value = serialize(escaped(as_text(parse_stored_json(variable.value))));
  }
  return expand(text, safe).text;
}

std::vector<std::string> scope_templates(const MemorySettings& memory) {
  std::vector<std::string> templates = memory.reads;
  if (!memory.writes.empty()) {
    templates.push_back(memory.writes);
  }
  return templates;
}

std::string scope_to_write(const MemorySettings& memory, const Variables& values) {
  const bool is_apart = memory.writes_per_user && !user_in(values).empty();
  return expand_scope(is_apart ? "user:{{user}}:" + memory.writes : memory.writes, values);
}

std::vector<std::string> scopes_to_read(const MemorySettings& memory, const Variables& values) {
  std::vector<std::string> scopes;
  for (const std::string& text : memory.reads) {
    scopes.push_back(expand_scope(text, values));
    if (text == memory.writes) {
      if (std::string own = scope_to_write(memory, values); own != scopes.back()) {
        scopes.push_back(std::move(own));
      }
    }
  }
  return scopes;
}

Refusal check_note(std::string_view text, const std::vector<std::string>& tags) {
  if (trim(text).empty() || text.size() > max_note_bytes) {
    return fmt::format("a note's text has 1 to {} bytes", max_note_bytes);
  }
  const auto is_unfit = [](const std::string& tag) {
    return trim(tag).empty() || tag.size() > max_tag_bytes || !is_utf8(tag);
  };
  if (tags.size() > max_tags || std::ranges::any_of(tags, is_unfit)) {
    return fmt::format("a note has at most {} tags, of 1 to {} bytes each", max_tags,
                       max_tag_bytes);
  }
  return {};
}

}  // namespace perdure
