#include "runtime/context/tool_index.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <sstream>

#include "runtime/context/search.hpp"
#include "support/json.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// The name, the description and the parameters.
constexpr std::array tool_field_weights = {3.0, 1.0, 0.3};
using ToolFields = std::array<Terms, tool_field_weights.size()>;

// The customary values.
constexpr double tool_saturation = 1.2;
constexpr double tool_length_weight = 0.75;

constexpr std::size_t most_indexed_bytes = 8192;  // Of one field.
constexpr double synonym_share = 0.6;

// The words of a schema that its author chose, as against those of JSON Schema.
void add_schema_words(const Json& schema, std::string& text) {
  for (const auto& [key, value] : schema.members()) {
    if (key == "properties") {
      for (const auto& [name, property] : value.members()) {
        text += name + '\n';
        add_schema_words(property, text);
      }
    } else if (key == "description" || key == "enum") {
      text += (value.is_array() ? join(texts_in(value), " ") : value.text()) + '\n';
    } else if (key != "$defs" && key != "definitions") {  // Many tools may share those.
      add_schema_words(value, text);
    }
  }
  for (const Json& branch : schema.items()) {
    add_schema_words(branch, text);
  }
}

ToolFields fields_of(const Tool& tool) {
  std::string parameters;
  add_schema_words(parse_stored_json(tool.parameters), parameters);
  return {terms_of(tool.server.empty() ? tool.name : tool.server + ' ' + tool.remote_name),
          terms_of(head(tool.description, most_indexed_bytes)),
          terms_of(head(parameters, most_indexed_bytes))};
}

// Interfaces have many words for the same few operations, and a model cannot know which one was
// chosen. The result includes `term` if it is not empty.
const std::vector<std::string>& synonyms_of(const std::string& term) {
  static const auto groups = [] {
    std::map<std::string, std::vector<std::string>> by_stem = {{"", {}}};
    for (const char* group :
         {"create add new make insert", "delete remove drop erase clear",
          "get read fetch retrieve show view list", "search find query lookup",
          "update edit modify change patch set", "send post publish", "run execute evaluate",
          "write save store", "folder directory", "repository repo", "database db",
          "information info details metadata", "image picture photo"}) {
      std::istringstream words(group);
      std::vector<std::string> stems;
      for (std::string word; words >> word;) {
        stems.push_back(stem_of(word));
      }
      for (const std::string& stem : stems) {
        by_stem[stem] = stems;
      }
    }
    return by_stem;
  }();
  return groups.at(groups.contains(term) ? term : "");
}

}  // namespace

void ToolIndex::build() {
  const std::vector<ToolFields> all = map_to_vector(tools_, fields_of);
  std::array<double, tool_field_weights.size()> usual_lengths{};
  for (const ToolFields& fields : all) {
    for (std::size_t field = 0; field < fields.size(); ++field) {
      usual_lengths.at(field) += fields.at(field).length / static_cast<double>(all.size());
    }
  }
  for (std::size_t tool = 0; tool < all.size(); ++tool) {
    for (std::size_t field = 0; field < usual_lengths.size(); ++field) {
      const Terms& terms = all[tool].at(field);
      const double length = terms.length / std::max(usual_lengths.at(field), 1.0);
      const double weight =
          tool_field_weights.at(field) / (1 - tool_length_weight + (tool_length_weight * length));
      for (const auto& [term, count] : terms.counts) {
        std::vector<Use>& uses = uses_[term];
        if (uses.empty() || uses.back().tool != tool) {
          uses.push_back({tool});
        }
        uses.back().frequency += weight * count;
      }
    }
  }
}

// The overview lists a server's tools without the server's name, so that may be left out.
std::vector<std::string> ToolIndex::named_by(std::string_view query) const {
  std::vector<std::string> names;
  std::istringstream words(replace_all(query, ",", " "));
  for (std::string word; words >> word;) {
    const std::size_t before = names.size();
    const bool is_identifier = word.find_first_of("_-") != std::string::npos;
    for (const Tool& tool : tools_) {
      if (is_identifier && (tool.name == word || tool.remote_name == word)) {
        names.push_back(tool.name);
      }
    }
    if (names.size() == before) {
      return {};
    }
  }
  return names;
}

void ToolIndex::raise_to_score(std::vector<double>& scores, const std::string& term,
                               double share) const {
  const auto uses = uses_.find(term);
  if (uses == uses_.end()) {
    return;
  }
  const auto with = static_cast<double>(uses->second.size());
  const double rarity =
      std::log(1 + ((static_cast<double>(tools_.size()) - with + 0.5) / (with + 0.5)));
  for (const auto& [tool, frequency] : uses->second) {
    scores[tool] =
        std::max(scores[tool], share * rarity * frequency / (frequency + tool_saturation));
  }
}

std::vector<std::string> ToolIndex::search(std::string_view query, std::size_t count) {
  if (std::vector<std::string> named = named_by(head(query, most_indexed_bytes)); !named.empty()) {
    named.resize(std::min(named.size(), count));
    return named;
  }
  std::call_once(built_, [this] { build(); });
  std::vector<double> totals(tools_.size());
  for (const std::string& term : query_terms(query)) {
    std::vector<double> scores(tools_.size());
    raise_to_score(scores, term, 1);
    for (const std::string& synonym : synonyms_of(term)) {
      raise_to_score(scores, synonym, synonym_share);
    }
    std::ranges::transform(totals, scores, totals.begin(), std::plus());
  }
  std::vector<std::size_t> order(tools_.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t tool) { return totals[tool] == 0; });
  std::ranges::sort(order, {}, [&](std::size_t tool) { return std::pair(-totals[tool], tool); });
  order.resize(std::min(order.size(), count));
  return map_to_vector(order, [&](std::size_t tool) { return tools_[tool].name; });
}

}  // namespace perdure
