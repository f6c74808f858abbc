#include "tools/allow.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <fnmatch.h>

#include "support/text.hpp"

namespace perdure {
namespace {

struct Word {
  std::string text;      // Without its quotes.
  bool is_wild = false;  // It has *, ? or [ outside quotes.
};

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

// Whether `c` means only itself, or is a wildcard, outside quotes. ~ and # do so inside a word.
bool is_plain(char c, const Word& word) {
  return is_alphanumeric(c) || !is_ascii(c) || is_one_of(c, "_-./:=,+@%^*?[]") ||
         (is_one_of(c, "~#") && !word.text.empty() && !is_one_of(word.text.back(), "=:"));
}

// Takes the word that `rest` starts with.
std::optional<Word> take_word(std::string_view& rest) {
  Word word;
  while (!rest.empty() && !is_one_of(rest[0], " \t")) {
    const char c = rest[0];
    if (c == '\'' || c == '"') {
      const std::size_t close = rest.find(c, 1);
      const std::string_view quoted = rest.substr(1, close - 1);
      if (close == std::string_view::npos ||
          (c == '"' && quoted.find_first_of("$`\\") != std::string_view::npos)) {
        return std::nullopt;
      }
      word.text += quoted;
      rest.remove_prefix(close + 1);
    } else if (is_plain(c, word)) {
      word.is_wild = word.is_wild || is_one_of(c, "*?[");
      word.text += c;
      rest.remove_prefix(1);
    } else {
      return std::nullopt;
    }
  }
  return word;
}

// Empty for anything but a single command. This accepts only what it knows to be harmless, so it
// need not know all that a shell can do.
std::vector<Word> single_command(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  if (std::ranges::any_of(text, [](char c) { return is_ascii(c) && c < ' ' && c != '\t'; })) {
    return {};
  }
  std::vector<Word> words;
  while (!text.empty()) {
    text.remove_prefix(text.find_first_not_of(" \t"));
    std::optional<Word> word = take_word(text);
    if (!word) {
      return {};
    }
    words.push_back(std::move(*word));
  }
  return words;
}

bool matches_word(const Word& pattern, const Word& word) {
  if (word.is_wild) {
    return false;  // The shell may turn it into any number of words.
  }
  if (!pattern.is_wild) {
    return pattern.text == word.text;
  }
  return pattern.text == "*" ||
         fnmatch(pattern.text.c_str(), word.text.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0;
}

bool matches(std::vector<Word> pattern, std::vector<Word> words) {
  if (pattern.size() > 1 && pattern.back().is_wild && pattern.back().text == "*") {
    pattern.pop_back();
    words.resize(std::min(words.size(), pattern.size()));
  }
  return !words.empty() && std::ranges::equal(pattern, words, matches_word);
}

}  // namespace

Refusal check_allow_pattern(std::string_view pattern) {
  const std::vector<Word> words = single_command(pattern);
  if (words.empty()) {
    return fmt::format(
        "'{}' could never match: a pattern is a single command, with no operator, redirection or "
        "substitution",
        brief(pattern, 80));
  }
  if (words[0].is_wild) {
    return fmt::format("'{}' must name its program without a wildcard", brief(pattern, 80));
  }
  return std::nullopt;
}

bool is_allowed(const std::vector<std::string>& patterns, std::string_view command) {
  const std::vector<Word> words = single_command(command);
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return matches(single_command(pattern), words);
  });
}

}  // namespace perdure
