#pragma once

// Finds tools by keywords, for a model that says what it wants to do.

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "state/definition/tool.hpp"

namespace perdure {

// Ranks by BM25F over a tool's name, server, description and parameters. The first search builds
// the index, which can take long, so searches belong on a pool. Any number of threads may search at
// once.
class ToolIndex {
 public:
  explicit ToolIndex(std::vector<Tool> tools) : tools_(std::move(tools)) {}

  // Elsewhere, a tool is its place in this list.
  [[nodiscard]] const std::vector<Tool>& tools() const { return tools_; }

  // Empty unless the query is only names of tools.
  [[nodiscard]] std::vector<std::size_t> named_by(std::string_view query) const;

  // The best `count` or fewer, best first. `cosines` is empty, or says how similar each tool is to
  // the query, if that is known.
  [[nodiscard]] std::vector<std::size_t> search(std::string_view query, std::size_t count,
                                                std::span<const std::optional<float>> cosines);

 private:
  struct Use {
    std::size_t tool = 0;
    double frequency = 0;  // Weighted by the fields that have the term, and by their lengths.
    double bonus = 0;
  };

  void build();
  [[nodiscard]] std::span<const Use> uses_of(const std::string& term) const;
  [[nodiscard]] std::vector<std::string> stand_ins_for(const std::string& term) const;
  [[nodiscard]] std::vector<double> scores_for(std::string_view query) const;

  std::vector<Tool> tools_;
  std::once_flag built_;
  std::map<std::string, std::vector<Use>> uses_;
  std::set<std::string> name_words_;
};

}  // namespace perdure
