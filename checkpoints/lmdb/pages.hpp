#pragma once

// Reads LMDB's data file without LMDB, which follows whatever it finds there. Nothing here trusts a
// byte of the file or maps it, so no content can raise a signal.
//
// The layout is LMDB's data version 1. Pages 0 and 1 are the meta pages, which commits write in
// turn. Each names the roots of two B+trees: the rows, and the lists of free pages.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"
#include "support/os/files.hpp"

namespace perdure::lmdb {

using PageNumber = std::size_t;

// These two are as in the file.
struct Tree {
  std::uint32_t page_size = 0;  // In the tree of free pages only.
  std::uint16_t flags = 0;
  std::uint16_t depth = 0;  // 0 if it is empty.
  std::size_t branches = 0;
  std::size_t leaves = 0;
  std::size_t overflows = 0;
  std::size_t rows = 0;
  PageNumber root = 0;
  bool operator==(const Tree&) const = default;
};

struct Meta {
  Tree free;
  Tree main;
  PageNumber last_page = 0;
  std::size_t commit = 0;
  bool operator==(const Meta&) const = default;
};

// A row in a leaf, or a child in a branch. The first child's key means nothing.
struct Node {
  std::string_view key;
  PageNumber page = 0;   // The child, or the first of a large value's own pages; otherwise 0.
  std::size_t size = 0;  // Of the value.
};

struct Page {
  std::vector<char> bytes;
  std::vector<Node> nodes;  // Those that lie inside the page.
  bool is_branch = false;
  bool whole = false;  // Its header is right, and its nodes fill just the space that it gives them.
  std::size_t used = 0;
};

// From `low` up to, but without, `high`. Every key of the store starts with a letter.
struct KeyRange {
  std::string_view low;
  std::string_view high = "\xFF";
};

[[nodiscard]] KeyRange range_of_child(const Page& branch, std::size_t child, KeyRange range);
[[nodiscard]] bool is_in_order(const Page& page);
[[nodiscard]] bool lies_in(const Page& ordered, KeyRange range);

// Every stored value starts with a checksum of its key. Without that, a record whose key is damaged
// would just be absent.
inline constexpr std::size_t key_mark_size = 4;
[[nodiscard]] std::string key_mark(std::string_view key);

class DataFile {
 public:
  explicit DataFile(std::string path);

  // Looks at the file's length again. False if it has shrunk.
  bool measure();
  [[nodiscard]] std::size_t page_count() const { return length_ / page_size_; }
  [[nodiscard]] std::size_t page_size() const { return page_size_; }

  // The one that the commit of this number writes, unless it is malformed.
  [[nodiscard]] std::optional<Meta> meta(std::size_t commit) const;
  [[nodiscard]] Page page(PageNumber number, bool is_branch) const;

  // How many pages of its own a value needs, and how many its first page says that it has.
  [[nodiscard]] std::size_t pages_needed(const Node& row) const;
  [[nodiscard]] std::size_t pages_held(const Node& row) const;

  // Less than the value's size only if that is over `limit`, or the file ends first.
  [[nodiscard]] std::string value(const Node& row, std::size_t limit = SIZE_MAX) const;

  [[nodiscard]] Error damage(std::string_view finding) const;

 private:
  // False if the file ends first, or the disk cannot read that part.
  bool read(std::size_t offset, void* bytes, std::size_t size) const;

  std::string path_;
  Descriptor file_;
  std::size_t page_size_ = 0;
  std::size_t length_ = 0;
};

}  // namespace perdure::lmdb
