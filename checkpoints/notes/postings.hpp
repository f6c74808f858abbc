#pragma once

// An inverted index under a prefix. A key is the prefix, an era of 4,096 numbers, and a term. Its
// value has five bytes for each text: the number within the era, the length, and the count.
//
// The era comes first so that new texts change only the newest pages, however large the index is.
// Damage throws, but does not stop a removal.

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "checkpoints/keys.hpp"
#include "checkpoints/note_store.hpp"

namespace perdure {

// Of the texts up to number `last`.
[[nodiscard]] std::vector<std::vector<Posting>> read_postings(
    const Transaction& transaction, const std::string& prefix, std::uint64_t last,
    const std::vector<std::string>& terms);

// Gathers changes, so that each record is written once.
class PostingEdits {
 public:
  explicit PostingEdits(std::string prefix) : prefix_(std::move(prefix)) {}

  // `number` is higher than any before it.
  void add(std::uint64_t number, const Terms& terms);
  void remove(std::uint64_t number, const std::string& term);

  // For a text whose terms are not known. It reads the whole era.
  void remove_everywhere(const Transaction& transaction, std::uint64_t number);

  void write(Transaction& transaction) const;

 private:
  struct Edit {
    std::string added;
    std::vector<std::uint64_t> removed;  // Within the era.
  };

  std::string prefix_;
  std::map<std::string, std::unordered_map<std::string, Edit>> edits_;  // By era's key, and term.
};

}  // namespace perdure
