#include "runtime/context/words/search.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <sstream>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <fmt/format.h>

#include "runtime/context/words/wording.hpp"
#include "support/hash.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t longest_query = 2000;
constexpr std::size_t most_query_terms = 64;

using WordSet = std::unordered_set<std::string>;

WordSet word_set(const char* list, std::string (*form)(std::string_view)) {
  WordSet words;
  std::istringstream stream(list);
  for (std::string word; stream >> word;) {
    words.insert(form(word));
  }
  return words;
}

bool is_stop_word(const std::string& word) {
  static const WordSet stop_words = word_set(
      "a about above after again all also am an and any are aren as at be because been before "
      "being below between both but by can could couldn d did didn do does doesn doing don down "
      "during each earlier few for from further had has have having he her here hers herself him "
      "himself his how i if in into is isn it its itself just ll m me more most my myself no nor "
      "not of off on once only or other our ours out over own please re remind s said same she "
      "should so some such t tell than that the their theirs them then there these they this those "
      "through to told too under until up us ve very was wasn we were what when where which while "
      "who whom whose why will with would wouldn you your yours yourself "
      "的 了 是 我 你 您 他 她 它 吗 呢 吧 啊 在 和 与 也 都 就 很 有 把 给 请 个 这 那 哪 什么 "
      "多少 "
      "之前 我的 你的 我们 你们 他们 这个 那个 一个 一下 怎么 如何 可以 我是 我在 哪里 哪个",
      fold_case);
  return stop_words.contains(word);
}

bool is_word_byte(char c) { return !is_ascii(c) || is_alphanumeric(c); }

std::string lower_case(std::string_view ascii) {
  std::string lower(ascii);
  std::ranges::transform(lower, lower.begin(), to_lower);
  return lower;
}

void add_term(Terms& terms, std::string term, std::uint32_t count) {
  if (term.size() > max_term_bytes) {
    term = fmt::format("{}{:016x}", head(term, max_term_bytes - 16), checksum(term));
  }
  terms.counts[std::move(term)] += count;
}

void add_word(Terms& terms, const std::string& word, std::uint32_t count) {
  if (!is_stop_word(word)) {
    add_term(terms, stem_of(word), count);
    terms.length += count;
  }
}

// camelCase counts whole and in its parts.
void add_ascii(Terms& terms, std::string_view word, std::uint32_t count) {
  add_word(terms, lower_case(word), count);
  const auto is_hump = [](char a, char b) { return is_lower(a) && is_upper(b); };
  const bool is_name = std::ranges::none_of(word, is_digit);
  for (std::string_view rest = word; is_name && !rest.empty();) {
    const auto hump =
        static_cast<std::size_t>(std::ranges::adjacent_find(rest, is_hump) - rest.begin());
    const std::string_view part = rest.substr(0, hump + 1);
    if (part != word) {
      add_word(terms, lower_case(part), count);
    }
    rest.remove_prefix(part.size());
  }
}

// A dictionary may cut a query and a text differently, so a long Chinese word is also found by
// each two of its characters.
void add_other_scripts(Terms& terms, std::string_view run, std::uint32_t count) {
  constexpr std::size_t han_bytes = 3;
  for (const std::string& word : words_of(replace_all(fold_forms(run), "’", " "))) {
    add_word(terms, word, count);
    const bool is_long_han = word[0] >= '\xE4' && word[0] <= '\xE9' &&
                             word.size() > 2 * han_bytes &&
                             word.size() == han_bytes * count_characters(word);
    for (std::size_t at = 0; is_long_han && at + han_bytes < word.size(); at += han_bytes) {
      if (std::string pair = word.substr(at, 2 * han_bytes); !is_stop_word(pair)) {
        add_term(terms, std::move(pair), count);
      }
    }
  }
}

// So that ORD-17 comes before a text with ORD-71 and 17. A path is also found by its last part.
void add_identifiers(Terms& terms, std::string_view text) {
  const auto add = [&](std::string_view identifier) {
    if (!std::ranges::all_of(identifier, is_word_byte)) {
      add_term(terms, lower_case(identifier), 1);
    }
  };
  for (const std::string& identifier : identifiers_in(text)) {
    add(identifier);
    if (const std::size_t slash = identifier.rfind('/'); slash != std::string::npos) {
      add(std::string_view(identifier).substr(slash + 1));
    }
  }
}

// Such as "make" and "time". Two texts that share one are not thereby about the same thing.
bool is_vague(const std::string& term) {
  static const WordSet vague = word_set(
      "agent always answer ask best come could day done find first get give go going good got "
      "great help keep know last let like look lot made make many may might much must need never "
      "new next now one put really remember right say see show something start still sure take "
      "thank thing think time today try two use user want way well work write yes "
      "帮 帮我 想 要 我想 我要 需要 做 用 去 好 会 能 不 现在 今天 时间 知道 告诉 记住 一些",
      stem_of);
  return vague.contains(term);
}

// Ranking by BM25.

// Anserini's values. Length weighs little: a long output is where a rare word is likely to be
// wanted.
constexpr float saturation = 0.9F;
constexpr float length_effect = 0.4F;

double sum_over(const Lookup& lookup, const auto& measure) {
  double sum = 0;
  for (const Postings& index : lookup.indexes) {
    sum += static_cast<double>(measure(index));
  }
  return sum;
}

double texts_in(const Lookup& lookup) {
  return sum_over(lookup, [](const Postings& index) { return index.texts; });
}

double texts_with(const Lookup& lookup, std::size_t term) {
  return sum_over(lookup, [&](const Postings& index) { return index.lists[term].size(); });
}

double rarity(const Lookup& lookup, std::size_t term) {
  const double with = texts_with(lookup, term);
  return std::log(1 + ((std::max(texts_in(lookup) - with, 0.0) + 0.5) / (with + 0.5)));
}

// 1 for a term that one text has, or none. A small index is taken as part of a larger one.
double distinction(const Lookup& lookup, std::size_t term) {
  const double texts = texts_in(lookup) + 50;
  const double rare = std::log(texts / std::max(texts_with(lookup, term), 1.0)) / std::log(texts);
  return is_vague(lookup.terms[term]) ? rare / 5 : rare;
}

struct TermWeights {
  double matched = 0;
  double all = 0;
};

TermWeights weigh(const Lookup& lookup, const KeywordMatch& match, const auto& weight_of) {
  TermWeights weights;
  for (std::size_t term = 0; term < lookup.terms.size(); ++term) {
    const double weight = weight_of(lookup, term);
    weights.matched += (match.terms >> term & 1U) != 0 ? weight : 0;
    weights.all += weight;
  }
  return weights;
}

// A stem is the start of its words, but for an ending as in "poni" and "hope".
std::string_view needle_for(std::string_view term) {
  const bool has_ending = term.size() > 3 && (term.ends_with('i') || term.ends_with('e'));
  return term.substr(0, term.size() - (has_ending ? 1 : 0));
}

}  // namespace

// Stemming and ICU take most of the time, so each distinct run of letters goes through them once.
Terms terms_of(std::string_view text) {
  std::unordered_map<std::string_view, std::uint32_t> runs;
  for (const char* at = text.begin(); at != text.end();) {
    const char* start = std::find_if(at, text.end(), is_word_byte);
    at = std::find_if_not(start, text.end(), is_word_byte);
    ++runs[{start, at}];
  }
  runs.erase("");
  Terms terms;
  for (const auto& [run, count] : runs) {
    (std::ranges::all_of(run, is_ascii) ? add_ascii : add_other_scripts)(terms, run, count);
  }
  add_identifiers(terms, text);
  return terms;
}

std::vector<std::string> query_terms(std::string_view query) {
  Terms terms = terms_of(head(query, longest_query));
  for (std::size_t bytes = longest_query; terms.counts.size() > most_query_terms;) {
    bytes = std::min(bytes, query.size()) * 3 / 4;
    terms = terms_of(head(query, bytes));
  }
  return map_to_vector(terms.counts, [](const auto& entry) { return entry.first; });
}

// Scores add up in a table for one stretch of numbers at a time, which stays in the cache.
std::vector<KeywordMatch> matches_in(const Lookup& lookup, std::size_t index) {
  constexpr std::uint64_t stretch = 1024;
  const double length = sum_over(lookup, [](const Postings& each) { return each.length; });
  const auto per_word =
      static_cast<float>(saturation * length_effect * texts_in(lookup) / std::max(length, 1.0));
  const Postings& postings = lookup.indexes[index];
  std::vector<std::span<const Posting>> rest(postings.lists.begin(), postings.lists.end());
  std::vector<float> weights;
  std::size_t left = 0;
  for (std::size_t term = 0; term < rest.size(); ++term) {
    weights.push_back(static_cast<float>(rarity(lookup, term)) * (saturation + 1));
    left += rest[term].size();
  }
  std::vector<KeywordMatch> matches;
  matches.reserve(std::min<std::size_t>(left, postings.texts));
  std::vector<KeywordMatch> table(stretch);
  for (std::uint64_t first = 0; left > 0; first += stretch) {
    for (std::size_t term = 0; term < rest.size(); ++term) {
      auto posting = rest[term].begin();
      for (; posting != rest[term].end() && posting->number < first + stretch; ++posting, --left) {
        const auto count = static_cast<float>(posting->count);
        const float damping =
            (saturation * (1 - length_effect)) + (per_word * static_cast<float>(posting->length));
        KeywordMatch& match = table[posting->number % stretch];
        match = {posting->number, match.score + (weights[term] * count / (count + damping)),
                 posting->length, match.terms | std::uint64_t{1} << term};
      }
      rest[term] = {posting, rest[term].end()};
    }
    for (KeywordMatch& match : table) {
      if (match.terms != 0) {
        matches.push_back(std::exchange(match, {}));
      }
    }
  }
  return matches;
}

double share_of(const Lookup& lookup, const KeywordMatch& match) {
  const auto [matched, all] = weigh(lookup, match, rarity);
  return matched / all;
}

double overlap_of(const Lookup& lookup, const KeywordMatch& match) {
  constexpr double shortest_text = 4;
  constexpr double cosine_scale = 2.5;  // Makes one rare word enough between two short sentences.
  const auto [matched, all] = weigh(lookup, match, distinction);
  const double query = std::max(all, 1.0);
  const double cosine = matched / std::sqrt(query * std::max<double>(match.length, shortest_text));
  return std::min(std::max(matched / query, cosine_scale * cosine), 1.0);
}

std::size_t excerpt_start(const Lookup& lookup, std::string_view text, std::size_t bytes) {
  const std::string folded = fold_case(text);
  std::size_t start = 0;
  double best = 0;
  for (const std::string& anchor : lookup.terms) {
    const std::size_t at = folded.find(needle_for(anchor));
    if (at == std::string::npos || text.size() <= bytes) {
      continue;
    }
    const std::size_t from = at - std::min(at, bytes / 3);
    const std::string_view shown = std::string_view(folded).substr(from, bytes);
    double worth = 0;
    for (std::size_t term = 0; term < lookup.terms.size(); ++term) {
      const bool is_shown = shown.find(needle_for(lookup.terms[term])) != std::string_view::npos;
      worth += is_shown ? rarity(lookup, term) : 0;
    }
    if (worth > best) {
      best = worth;
      // Folding case can change lengths, so the place is found again by proportion.
      start = from * text.size() / folded.size();
    }
  }
  return character_start(text, start);
}

}  // namespace perdure
