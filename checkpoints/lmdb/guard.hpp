#pragma once

// Goes ahead of LMDB, and checks the pages that it is about to follow. Each function throws a
// `damaged` Error where LMDB might crash, give a wrong answer, or overwrite what is in use.
//
// It sees the last commit and not the writes since. Those are made of pages that it has checked.

#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "checkpoints/lmdb/version.hpp"

namespace perdure::lmdb {

class Guard {
 public:
  explicit Guard(Version version) : version_(std::move(version)) {}

  [[nodiscard]] const Version& version() const { return version_; }

  // The row of this key, or else the two between which it would be.
  void check_key(std::string_view key);

  // The same, and the pages from which LMDB may fill up the key's own once the key is gone.
  void check_erasure(std::string_view key);

  // That the pages which LMDB may write on are free. Without a witness, this reads the whole tree.
  void check_free_pages() const;

 private:
  struct Leaf {
    const Page* page;
    KeyRange range;
  };
  enum class Side { at, before };

  // The leaf for `key`, or for what comes just before it.
  Leaf find(std::string_view key, Side side);
  std::optional<Leaf> next_to(const Leaf& leaf, bool onward);
  const Page& page(PageNumber number, bool is_branch, KeyRange range);
  void check_row(const Node& row);

  Version version_;

  // What was checked of late, and need not be read again.
  std::unordered_map<PageNumber, Page> pages_;
  std::unordered_set<const Node*> large_rows_;
  std::unordered_set<const Page*> surrounded_;  // Leaves, for their neighbours.
};

}  // namespace perdure::lmdb
