#include "runtime/memory/ranking.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <ranges>
#include <tuple>

#include <boost/endian/conversion.hpp>
#include <fmt/format.h>

#include "runtime/context/words/search.hpp"
#include "runtime/memory/notes.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int largest_stored = 127;
constexpr int largest_probed = 2047;
static_assert(std::int64_t{largest_stored + 1} * largest_probed * max_dimensions <= INT32_MAX);

// Returns the factor that makes the integers a vector of length 1.
template <class Integer>
float round_into(std::vector<Integer>& rounded, const Vector& vector, float largest) {
  float peak = 0;
  for (const float value : vector) {
    peak = std::max(peak, std::abs(value));
  }
  double squares = 0;
  for (const float value : vector) {
    rounded.push_back(static_cast<Integer>(peak == 0 ? 0 : std::lround(value / peak * largest)));
    squares += rounded.back() * rounded.back();
  }
  return squares == 0 ? 0 : static_cast<float>(1 / std::sqrt(squares));
}

#if defined(__x86_64__) && defined(__GLIBC__)
__attribute__((target_clones("avx2", "default")))
#endif
std::int32_t dot(const std::int16_t* query, const std::int8_t* stored, std::size_t size) {
  // At -O2, GCC uses vector instructions only for a loop that leaves no remainder.
  const std::size_t whole = size & ~std::size_t{31};
  std::int32_t sum = 0;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < whole; ++i) {
    sum += query[i] * stored[i];
  }
  for (std::size_t i = whole; i < size; ++i) {
    sum += query[i] * stored[i];
  }
  return sum;
}

// Candidates, and their scores.

// What a note gains of another's keyword score, by their distance. An answer often shares no word
// with a query that its question does.
constexpr std::array<float, unrelated_distance> nearness = {1, 0.5F, 0.25F};
constexpr auto reach = unrelated_distance - 1;
// Of a scope's notes, this many of the best by keywords and by vectors are looked at.
constexpr std::size_t fewest_candidates = 250;

struct Candidate {
  NoteNumber number = 0;
  std::optional<float> cosine;
  float keywords = 0;
  float score = 0;
  std::size_t target = 0;
};

// What the index has of one scope. Each list is by number.
struct Evidence {
  std::optional<std::vector<NoteNumber>> tagged;
  std::vector<KeywordMatch> matches;
};

float nearness_of(NoteNumber one, NoteNumber other) {
  const NoteNumber distance = std::max(one, other) - std::min(one, other);
  return distance <= reach ? nearness.at(distance) : 0;
}

std::optional<std::vector<NoteNumber>> tagged_in(NoteStore& store, const SearchTarget& target) {
  std::optional<std::vector<NoteNumber>> tagged;
  for (const std::string& tag : target.tags) {
    const Postings postings = store.postings(target.scope, {tag_term(tag)});
    std::vector<NoteNumber> both;
    for (const Posting& posting : postings.lists[0]) {
      if (!tagged || std::ranges::binary_search(*tagged, posting.number)) {
        both.push_back(posting.number);
      }
    }
    tagged = std::move(both);
  }
  return tagged;
}

// Headings are a field of their own. Repeats of a word in a text soon stop counting, so no weight
// there could tell the section on a subject from one that mentions it often.
void add_heading_scores(std::vector<KeywordMatch>& matches,
                        const std::vector<KeywordMatch>& in_headings) {
  for (const KeywordMatch& heading : in_headings) {
    const auto match = std::ranges::lower_bound(matches, heading.number, {}, &KeywordMatch::number);
    if (match != matches.end() && match->number == heading.number) {
      match->score += heading.score;
    }
  }
}

bool is_allowed(const Evidence& evidence, NoteNumber number) {
  return !evidence.tagged || std::ranges::binary_search(*evidence.tagged, number);
}

// Keeps the `count` best, with the worst of them on top of a heap. Of equals, the first offered.
class Best {
 public:
  explicit Best(std::size_t count) : count_(count) {}

  void offer(float score, NoteNumber number) {
    if (score > worst_) {
      keep(score, number);
    }
  }

  [[nodiscard]] const auto& kept() const { return heap_; }

 private:
  void keep(float score, NoteNumber number) {
    heap_.emplace_back(score, number);
    std::ranges::push_heap(heap_, std::greater());
    if (heap_.size() > count_) {
      std::ranges::pop_heap(heap_, std::greater());
      heap_.pop_back();
      worst_ = heap_.front().first;
    }
  }

  std::size_t count_;
  float worst_ = std::numeric_limits<float>::lowest();
  std::vector<std::pair<float, NoteNumber>> heap_;
};

// The best matches and their neighbours, by number. Some are numbers that no note has.
std::vector<Candidate> by_keywords(const Evidence& evidence, std::size_t count) {
  Best best(count);
  for (const KeywordMatch& match : evidence.matches | std::views::reverse) {
    best.offer(match.score, match.number);
  }
  std::vector<NoteNumber> numbers;
  for (const auto& [score, number] : best.kept()) {
    for (NoteNumber near = number - std::min(number, reach); near <= number + reach; ++near) {
      numbers.push_back(near);
    }
  }
  std::ranges::sort(numbers);
  std::vector<Candidate> candidates;
  for (const NoteNumber number : numbers) {
    if ((candidates.empty() || candidates.back().number != number) &&
        is_allowed(evidence, number)) {
      candidates.push_back({number});
    }
  }
  return candidates;
}

// Gives the candidates their cosines, and adds the most similar of the other notes.
void add_by_meaning(std::vector<Candidate>& candidates, const Evidence& evidence, NoteStore& store,
                    const std::string& scope, const Meaning& meaning, std::size_t count) {
  const QueryVector probe(meaning.vector);
  Best best(count);
  auto next = candidates.begin();
  store.scan_vectors(scope, meaning.model, [&](NoteNumber number, std::string_view vector) {
    if (!probe.fits(vector)) {
      throw bad_input(fmt::format("{} gave vectors of another size before", meaning.model));
    }
    while (next != candidates.end() && next->number < number) {
      ++next;
    }
    if (next != candidates.end() && next->number == number) {
      next->cosine = probe.cosine(vector);
    } else if (is_allowed(evidence, number)) {
      best.offer(probe.cosine(vector), number);
    }
  });
  for (const auto& [cosine, number] : best.kept()) {
    candidates.push_back({number, cosine});
  }
}

float keywords_at(const std::vector<KeywordMatch>& matches, NoteNumber number) {
  float score = 0;
  for (auto near = std::ranges::lower_bound(matches, number - std::min(number, reach), {},
                                            &KeywordMatch::number);
       near != matches.end() && near->number <= number + reach; ++near) {
    score += near->score * nearness_of(near->number, number);
  }
  return score;
}

// BM25 has no scale of its own, so it counts as a share of the best. A note without a vector goes
// by its words alone, as if it were as similar as the most similar in that proportion.
void fuse(std::vector<Candidate>& candidates, float vector_weight) {
  float best_keywords = 0;
  std::optional<float> best_cosine;
  for (const Candidate& candidate : candidates) {
    best_keywords = std::max(best_keywords, candidate.keywords);
    best_cosine = std::max(best_cosine, candidate.cosine);
  }
  for (Candidate& candidate : candidates) {
    const float keywords = best_keywords > 0 ? candidate.keywords / best_keywords : 0;
    const float cosine = candidate.cosine.value_or(keywords * best_cosine.value_or(1));
    candidate.score = (vector_weight * cosine) + ((1 - vector_weight) * keywords);
  }
}

// By its own words or its own vector: its neighbours do not count here.
bool is_relevant(const Candidate& candidate, const Evidence& evidence, const Lookup& lookup,
                 const MemorySettings& settings) {
  const auto match =
      std::ranges::lower_bound(evidence.matches, candidate.number, {}, &KeywordMatch::number);
  return (candidate.cosine && 100.0 * *candidate.cosine >= settings.min_similarity) ||
         (match != evidence.matches.end() && match->number == candidate.number &&
          100 * overlap_of(lookup, *match) >= settings.min_overlap);
}

// A reranker sees each note alone, so its verdict spreads to the neighbours as keywords do, and the
// first ranking keeps an equal say. Probabilities crowd at 0 and 1; the cube root of the odds does
// not.
std::vector<float> blended(const std::vector<Found>& found, const std::vector<float>& scores) {
  constexpr float certainty = 1e-6F;
  constexpr float most = 1 + nearness[0] + (2 * (nearness[1] + nearness[2]));
  const auto strength = [&](float score) {
    const float bounded = std::clamp(score, certainty, 1 - certainty);
    return std::cbrt(bounded / (1 - bounded));
  };
  const float strongest = strength(std::ranges::max(scores));
  std::vector<float> ranks;
  for (const Found& own : found) {
    float sum = own.score / std::max(found[0].score, certainty);
    for (std::size_t other = 0; other < found.size(); ++other) {
      if (found[other].scope == own.scope) {
        sum += nearness_of(own.note.number, found[other].note.number) * strength(scores[other]) /
               strongest;
      }
    }
    ranks.push_back(sum / most);
  }
  return ranks;
}

}  // namespace

std::string quantize(const Vector& vector) {
  std::vector<std::int8_t> values;
  const float scale = round_into(values, vector, largest_stored);
  std::string bytes(sizeof scale, '\0');
  boost::endian::store_little_u32(reinterpret_cast<unsigned char*>(bytes.data()),
                                  std::bit_cast<std::uint32_t>(scale));
  return bytes.append(values.begin(), values.end());
}

QueryVector::QueryVector(const Vector& vector)
    : scale_(round_into(values_, vector, largest_probed)) {}

float QueryVector::cosine(std::string_view stored) const {
  const auto scale = std::bit_cast<float>(
      boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(stored.data())));
  const auto* values = reinterpret_cast<const std::int8_t*>(stored.data() + sizeof scale);
  return static_cast<float>(dot(values_.data(), values, values_.size())) * scale * scale_;
}

std::string heading_term(std::string_view term) {
  return fmt::format("\x02{}", head(term, max_term_bytes - 1));
}

std::vector<Found> rank_notes(NoteStore& store, const NoteQuery& query,
                              const MemorySettings& settings,
                              const std::optional<Meaning>& meaning) {
  Lookup lookup{query_terms(query.text)};
  Lookup headings{map_to_vector(lookup.terms, heading_term)};
  for (const SearchTarget& target : query.targets) {
    lookup.indexes.push_back(store.postings(target.scope, lookup.terms));
    headings.indexes.push_back(store.postings(target.scope, headings.terms));
  }
  std::vector<Evidence> evidence;
  std::vector<Candidate> candidates;
  for (std::size_t target = 0; target < query.targets.size(); ++target) {
    Evidence& known = evidence.emplace_back(
        Evidence{tagged_in(store, query.targets[target]), matches_in(lookup, target)});
    add_heading_scores(known.matches, matches_in(headings, target));
    if (known.tagged) {
      std::erase_if(known.matches,
                    [&](const KeywordMatch& match) { return !is_allowed(known, match.number); });
    }
    const std::size_t count = std::max(fewest_candidates, 2 * query.count);
    std::vector<Candidate> own = by_keywords(known, count);
    if (meaning) {
      add_by_meaning(own, known, store, query.targets[target].scope, *meaning, count);
    }
    for (const Candidate& candidate : own) {
      candidates.push_back({candidate.number, candidate.cosine,
                            keywords_at(known.matches, candidate.number), 0, target});
    }
  }
  fuse(candidates, static_cast<float>(settings.vector_weight) / 100);
  std::ranges::sort(candidates, std::greater(), [](const Candidate& candidate) {
    return std::tuple(candidate.score, candidate.number, candidate.target);
  });

  std::vector<Found> found;
  for (auto next = candidates.begin(); next != candidates.end() && found.size() < query.count;
       ++next) {
    if (query.floor && !is_relevant(*next, evidence[next->target], lookup, settings)) {
      continue;
    }
    const std::string& scope = query.targets[next->target].scope;
    std::optional<Note> note = store.note(scope, next->number);
    const auto repeats = [&](const Found& better) { return better.note.text == note->text; };
    if (note && (!query.admits || query.admits(*note)) &&
        !(query.distinct && std::ranges::any_of(found, repeats))) {
      found.push_back({scope, std::move(*note), next->score});
    }
  }
  return found;
}

std::vector<Found> rerank_notes(std::vector<Found> found, const std::vector<float>& scores,
                                const NoteQuery& query, const MemorySettings& settings) {
  const std::vector<float> ranks = query.floor ? scores : blended(found, scores);
  std::vector<Found> kept;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!query.floor || std::lround(1000 * scores[i]) >= 10L * settings.min_score) {
      kept.push_back({std::move(found[i].scope), std::move(found[i].note), ranks[i]});
    }
  }
  std::ranges::stable_sort(kept, std::greater(), &Found::score);
  kept.resize(std::min({kept.size(), query.count, query.floor ? settings.keep : SIZE_MAX}));
  return kept;
}

}  // namespace perdure
