#include "runtime/context/identifiers.hpp"

#include <algorithm>
#include <unordered_set>

#include "support/ascii.hpp"
#include "support/json.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_identifier = 200;

// A colon or a comma binds only in URLs, times and amounts: not in file.py:12 or in a,b.
bool binds(std::string_view text, std::size_t start, std::size_t at) {
  const char c = text[at];
  if (c != ':' && c != ',') {
    return is_alphanumeric(c) || c == '_' || c == '-' || c == '.' || c == '/' || c == '@' ||
           c == '#' || c == '~';
  }
  const std::string_view rest = text.substr(at + 1);
  const auto digits =
      std::ranges::find_if_not(rest.substr(0, 4), is_digit) - rest.substr(0, 4).begin();
  if (at == start) {
    return false;
  }
  return (c == ':' && rest.starts_with("//")) ||
         (is_digit(text[start]) && is_digit(text[at - 1]) && digits == (c == ':' ? 2 : 3));
}

bool has_extension(std::string_view word) {
  const std::size_t dot = word.rfind('.');
  return dot != std::string_view::npos && dot > 0 && word.size() - dot <= 5;
}

bool is_path(std::string_view word) {
  return has_extension(word) || word.find('/') != std::string_view::npos ||
         word.find('@', 1) != std::string_view::npos;
}

bool is_code_name(std::string_view word) {
  const auto hump = [](char a, char b) { return is_lower(a) && is_upper(b); };
  return word.find('_') != std::string_view::npos ||
         std::ranges::adjacent_find(word, hump) != word.end() ||
         (word.size() >= 4 && std::ranges::none_of(word, is_lower));
}

bool is_inside_sentence(std::string_view before) {
  return before.size() >= 2 && before.back() == ' ' &&
         (is_alphanumeric(before[before.size() - 2]) || before[before.size() - 2] == ',');
}

void add_values(const Json& value, std::vector<std::string>& found) {
  std::ranges::move(identifiers_in(value.is_number() ? value.digits() : value.text()),
                    std::back_inserter(found));
  for (const Json& item : value.items()) {
    add_values(item, found);
  }
  for (const auto& [key, member] : value.members()) {
    if (std::ranges::any_of(key, is_digit)) {
      add_values(key, found);  // Data, and not the name of a field.
    }
    add_values(member, found);
  }
}

void add_text(const std::string& text, std::vector<std::string>& found) {
  add_values(parse_json(text).value_or(text), found);
}

}  // namespace

std::vector<std::string> identifiers_in(std::string_view text, bool names) {
  std::vector<std::string> found;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    for (end = start; end < text.size() && is_lower(text[end]);) {
      ++end;
    }
    const std::size_t plain_end = end;
    while (end < text.size() && binds(text, start, end)) {
      ++end;
    }
    if (end == plain_end) {
      continue;  // Most words end here, and need none of the tests below.
    }
    std::string_view word = text.substr(start, end - start);
    word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
    word = word.substr(0, word.find_last_not_of("-./#@~") + 1);
    if (word.size() < 3 || word.size() > longest_identifier ||
        std::ranges::none_of(word, is_alphanumeric)) {
      continue;
    }
    const bool name = names && is_upper(word[0]) && is_inside_sentence(text.substr(0, start));
    if (name || std::ranges::any_of(word, is_digit) || is_path(word) || is_code_name(word)) {
      found.emplace_back(word);
    }
  }
  return found;
}

std::vector<std::string> identifiers_in(const Message& message) {
  std::vector<std::string> found;
  if (const auto* added = std::get_if<MessageAdded>(&message.body)) {
    found = identifiers_in(added->speaker == Speaker::user ? added->text : "", true);
  } else if (const auto* result = std::get_if<CallFinished>(&message.body)) {
    add_text(result->output, found);
  } else {
    const auto& reply = std::get<ModelReplied>(message.body);
    for (const ProposedCall& call : reply.calls) {
      add_text(call.arguments, found);
    }
    add_text(reply.text, found);
  }
  std::unordered_set<std::string> known;
  std::erase_if(found, [&](const std::string& word) { return !known.insert(word).second; });
  return found;
}

int distinctness(std::string_view identifier) {
  if (std::ranges::none_of(identifier, is_letter)) {
    return identifier.size() > 4 ? 2 : 0;
  }
  const bool code =
      std::ranges::none_of(identifier, is_lower) && identifier.find('_') == std::string_view::npos;
  return code || std::ranges::any_of(identifier, is_digit) || is_path(identifier) ? 2 : 1;
}

}  // namespace perdure
