#include "runtime/context/words/tool_index.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <functional>
#include <iterator>
#include <numeric>
#include <set>
#include <sstream>

#include "runtime/context/words/search.hpp"
#include "runtime/context/words/tool_synonyms.hpp"
#include "support/json.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct ToolField {
  double weight = 0;
  double length_weight = 0;  // How far a long field's words count for less, from 0 to 1.
  double bonus = 0;  // The share that a score gains if the query has all of the field's words.
};

// The name, the server, the description and the parameters. Many parameters mean that a tool does
// much, and not that its author is wordy. The bonus puts get_page before get_page_views.
constexpr std::array<ToolField, 4> tool_fields = {
    {{3, 0.75, 0.5}, {3, 0, 0.3}, {1, 0.75, 0}, {0.5, 0.3, 0}}};
using ToolTerms = std::array<Terms, tool_fields.size()>;

constexpr double tool_saturation = 1.2;
constexpr double stand_in_share = 0.7;
constexpr std::size_t shortest_word_part = 3;

constexpr std::size_t most_indexed_bytes = 8192;  // Of one field.

// The words of a schema that its author chose, as against those of JSON Schema. Many tools may
// carry the same definitions, so only those that this one refers to count.
std::string schema_words(const Json& root) {
  std::string text;
  std::set<std::string> followed;
  std::deque<const Json*> pending = {&root};
  for (; !pending.empty() && text.size() < most_indexed_bytes; pending.pop_front()) {
    for (const auto& [key, value] : pending.front()->members()) {
      if (key == "properties") {
        for (const auto& [name, property] : value.members()) {
          text += name + '\n';
          pending.push_back(&property);
        }
      } else if (key == "description" || key == "enum") {
        text += (value.is_array() ? join(texts_in(value), " ") : value.text()) + '\n';
      } else if (key == "$ref" && followed.insert(value.text()).second) {
        const std::string name = value.text().substr(value.text().rfind('/') + 1);
        pending.insert(pending.end(), {&root["$defs"][name], &root["definitions"][name]});
      } else if (key != "$defs" && key != "definitions") {
        pending.push_back(&value);
      }
    }
    for (const Json& branch : pending.front()->items()) {
      pending.push_back(&branch);
    }
  }
  return text;
}

ToolTerms terms_of_tool(const Tool& tool) {
  std::string name = tool.server.empty() ? tool.name : tool.remote_name;
  std::ranges::replace_if(name, [](char c) { return c == '_' || c == '-'; }, ' ');
  return {terms_of(name), terms_of(tool.server),
          terms_of(head(tool.description, most_indexed_bytes)),
          terms_of(head(schema_words(parse_stored_json(tool.parameters)), most_indexed_bytes))};
}

constexpr double tool_vector_weight = 0.6;

// Neither measure has a scale of its own, as some models find all texts alike. So keywords count as
// a share of the best, and a cosine by its place between the least and the greatest. A tool without
// one goes by its keywords alone.
void add_similarity(std::vector<double>& scores, std::span<const std::optional<float>> cosines) {
  constexpr double tiny = 1e-9;
  const double best = std::max(std::ranges::max(scores), tiny);
  double least = 1;
  double most = -1;
  for (const std::optional<float>& cosine : cosines) {
    if (cosine) {
      least = std::min<double>(least, *cosine);
      most = std::max<double>(most, *cosine);
    }
  }
  for (std::size_t tool = 0; tool < scores.size(); ++tool) {
    const std::optional<float>& cosine = cosines[tool];
    const double keywords = scores[tool] / best;
    const double meaning = cosine ? (*cosine - least) / std::max(most - least, tiny) : keywords;
    scores[tool] = (tool_vector_weight * meaning) + ((1 - tool_vector_weight) * keywords);
  }
}

}  // namespace

void ToolIndex::build() {
  const std::vector<ToolTerms> all = map_to_vector(tools_, terms_of_tool);
  std::array<double, tool_fields.size()> usual_lengths{};
  for (const ToolTerms& fields : all) {
    for (std::size_t field = 0; field < fields.size(); ++field) {
      usual_lengths.at(field) += fields.at(field).length / static_cast<double>(all.size());
    }
  }
  for (std::size_t tool = 0; tool < all.size(); ++tool) {
    for (std::size_t field = 0; field < tool_fields.size(); ++field) {
      const Terms& terms = all[tool].at(field);
      const auto [weight, length_weight, bonus] = tool_fields.at(field);
      const double length = terms.length / std::max(usual_lengths.at(field), 1.0);
      for (const auto& [term, count] : terms.counts) {
        std::vector<Use>& uses = uses_[term];
        if (uses.empty() || uses.back().tool != tool) {
          uses.push_back({tool});
        }
        uses.back().frequency += weight * count / (1 - length_weight + (length_weight * length));
        uses.back().bonus += bonus / static_cast<double>(terms.counts.size());
        if (field == 0) {
          name_words_.insert(term);
        }
      }
    }
  }
}

// The overview lists a server's tools without the server's name, so that may be left out.
std::vector<std::size_t> ToolIndex::named_by(std::string_view query) const {
  std::vector<std::size_t> names;
  std::istringstream words(replace_all(head(query, most_indexed_bytes), ",", " "));
  for (std::string word; words >> word;) {
    const std::size_t before = names.size();
    const bool is_identifier = word.find_first_of("_-") != std::string::npos;
    for (std::size_t tool = 0; is_identifier && tool < tools_.size(); ++tool) {
      if (tools_[tool].name == word || tools_[tool].remote_name == word) {
        names.push_back(tool);
      }
    }
    if (names.size() == before) {
      return {};
    }
  }
  return names;
}

std::span<const ToolIndex::Use> ToolIndex::uses_of(const std::string& term) const {
  const auto uses = uses_.find(term);
  return uses == uses_.end() ? std::span<const Use>() : uses->second;
}

// Its synonyms, and the words of names that it is a part of, as "log" is of "worklog".
std::vector<std::string> ToolIndex::stand_ins_for(const std::string& term) const {
  std::vector<std::string> words = synonyms_of(term);
  std::ranges::copy_if(name_words_, std::back_inserter(words), [&](const std::string& word) {
    return term.size() >= shortest_word_part && (word.starts_with(term) || word.ends_with(term));
  });
  return words;
}

// A term counts once for a tool, by itself or by its best stand-in. None counts as rarer than the
// term is.
std::vector<double> ToolIndex::scores_for(std::string_view query) const {
  const auto rarity = [&](const std::string& term) {
    const auto with = static_cast<double>(uses_of(term).size());
    return std::log(1 + ((static_cast<double>(tools_.size()) - with + 0.5) / (with + 0.5)));
  };
  std::vector<double> totals(tools_.size());
  std::set<std::string> sought;
  const std::vector<std::string> terms = query_terms(query);
  for (const std::string& term : terms) {
    std::vector<double> scores(tools_.size());
    const auto raise = [&](const std::string& word, double weight) {
      sought.insert(word);
      for (const Use& use : uses_of(word)) {
        const double score = weight * use.frequency / (use.frequency + tool_saturation);
        scores[use.tool] = std::max(scores[use.tool], score);
      }
    };
    raise(term, rarity(term));
    for (const std::string& word : stand_ins_for(term)) {
      if (!is_among(word, terms)) {
        raise(word, stand_in_share * std::min(rarity(word), rarity(term)));
      }
    }
    std::ranges::transform(totals, scores, totals.begin(), std::plus());
  }
  std::vector<double> factors(tools_.size(), 1);
  for (const std::string& word : sought) {
    for (const Use& use : uses_of(word)) {
      factors[use.tool] += use.bonus;
    }
  }
  std::ranges::transform(totals, factors, totals.begin(), std::multiplies());
  return totals;
}

std::vector<std::size_t> ToolIndex::search(std::string_view query, std::size_t count,
                                           std::span<const std::optional<float>> cosines) {
  std::call_once(built_, [this] { build(); });
  std::vector<double> totals = scores_for(query);
  if (!cosines.empty()) {
    add_similarity(totals, cosines);
  }
  std::vector<std::size_t> order(tools_.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t tool) { return totals[tool] == 0; });
  std::ranges::sort(order, {}, [&](std::size_t tool) { return std::pair(-totals[tool], tool); });
  order.resize(std::min(order.size(), count));
  return order;
}

}  // namespace perdure
