#include <charconv>
#include <queue>
#include <tuple>
#include <unordered_map>
#include <vector>

#include <fmt/format.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "runtime/models/tiktoken.hpp"
#include "support/error.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// These are part of the encodings' definitions (tiktoken, MIT licence).
constexpr const char* cl100k_pattern =
    R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+)"
    R"(|\s++$|\s*[\r\n]|\s+(?!\S)|\s)";
constexpr const char* o200k_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::size_t max_vocabulary_bytes = std::size_t{64} << 20U;

using Ranks = std::unordered_map<std::string, std::size_t>;

Ranks read_ranks(const std::string& path) {
  const std::string text = as_typed(read_file(path, max_vocabulary_bytes));
  Ranks ranks;
  int number = 0;
  for (const std::string_view line : lines(text)) {
    ++number;
    const std::string_view encoded = line.substr(0, line.find(' '));
    const std::string_view digits = trim(line.substr(encoded.size()));
    std::string token = from_base64(encoded).value_or("");
    std::size_t rank = 0;
    if (!token.empty() && std::from_chars(digits.begin(), digits.end(), rank).ec == std::errc()) {
      ranks.emplace(std::move(token), rank);
    } else if (!trim(line).empty()) {
      throw bad_input(fmt::format("{}:{}: expected a token in base64 and its rank", path, number));
    }
  }
  if (ranks.empty()) {
    throw bad_input(path + " holds no token");
  }
  return ranks;
}

// Merges the adjacent pair of lowest rank, leftmost first, until none has a rank. A heap keeps one
// long word from taking quadratic time.
std::size_t count_merged(const std::string& piece, const Ranks& ranks) {
  if (ranks.contains(piece)) {
    return 1;
  }
  const std::size_t size = piece.size();
  std::vector<std::size_t> next(size);  // Where the part that starts here ends; 0 if none does.
  std::vector<std::size_t> previous(size + 1);
  using Pair = std::tuple<std::size_t, std::size_t, std::size_t>;  // Rank, start, end.
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> pairs;
  const auto end_of_pair = [&](std::size_t at) { return next[at] < size ? next[next[at]] : 0; };
  const auto offer = [&](std::size_t start) {
    if (const std::size_t end = end_of_pair(start); end > 0) {
      if (const auto found = ranks.find(piece.substr(start, end - start)); found != ranks.end()) {
        pairs.emplace(found->second, start, end);
      }
    }
  };
  for (std::size_t at = size; at-- > 0;) {
    next[at] = at + 1;
    previous[at + 1] = at;
    offer(at);
  }
  std::size_t count = size;
  while (!pairs.empty()) {
    const auto [rank, start, end] = pairs.top();
    pairs.pop();
    if (next[start] == 0 || end_of_pair(start) != end) {
      continue;  // One of its parts has merged with another since.
    }
    next[next[start]] = 0;
    next[start] = end;
    previous[end] = start;
    --count;
    offer(start);
    if (start > 0) {
      offer(previous[start]);
    }
  }
  return count;
}

}  // namespace

struct Tiktoken::Encoding {
  Ranks ranks;
  std::shared_ptr<pcre2_code> pattern;
};

Tiktoken::Tiktoken(const std::string& path) {
  Encoding encoding{read_ranks(path)};
  const char* pattern = encoding.ranks.size() > 150'000 ? o200k_pattern : cl100k_pattern;
  int error = 0;
  PCRE2_SIZE offset = 0;
  encoding.pattern.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern), PCRE2_ZERO_TERMINATED,
                    PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY, &error, &offset,
                    nullptr),
      pcre2_code_free);
  PERDURE_CHECK(encoding.pattern != nullptr);
  encoding_ = std::make_shared<const Encoding>(std::move(encoding));
}

std::size_t Tiktoken::count(std::string_view text) const {
  const std::string valid = to_utf8(text);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::size_t count = 0;
  for (std::size_t at = 0; at < valid.size();) {
    if (pcre2_match(encoding_->pattern.get(), reinterpret_cast<PCRE2_SPTR>(valid.data()),
                    valid.size(), at, PCRE2_NO_UTF_CHECK, match.get(), nullptr) < 0) {
      return count + estimate_tokens(valid.substr(at));  // A piece of millions of characters.
    }
    const std::size_t end = pcre2_get_ovector_pointer(match.get())[1];
    count += count_merged(valid.substr(at, end - at), encoding_->ranks);
    at = end;
  }
  return count;
}

}  // namespace perdure
