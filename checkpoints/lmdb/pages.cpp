#include "checkpoints/lmdb/pages.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <functional>
#include <utility>

#include <boost/endian/conversion.hpp>
#include <fcntl.h>
#include <fmt/core.h>
#include <lmdb.h>
#include <unistd.h>

#include "support/hash.hpp"

namespace perdure::lmdb {
namespace {

enum class PageKind : std::uint16_t { none = 0, branch = 1, leaf = 2, overflow = 4, meta = 8 };

// The offsets of the nodes follow it, up to `lower`. The nodes fill the page from `upper` on.
struct PageHeader {
  PageNumber number;
  std::uint16_t unused;
  PageKind kind;
  std::uint16_t lower;
  std::uint16_t upper;
};

struct OverflowHeader {
  PageNumber number;
  std::uint16_t unused;
  PageKind kind;
  std::uint32_t pages;
};

struct MetaPage {
  PageHeader header;
  std::uint32_t magic;
  std::uint32_t version;
  std::uintptr_t map_address;
  std::size_t map_size;
  Meta meta;
};

// The key follows it, and then the value or the number of its first page. In a branch, `size` and
// `flags` hold the child's number.
struct NodeHeader {
  std::uint32_t size;
  std::uint16_t flags;
  std::uint16_t key_size;
};

constexpr std::uint16_t on_own_pages = 1;  // The only flag that our rows have.
constexpr std::uint32_t lmdb_magic = 0xBEEFC0DE;
constexpr std::size_t least_page_size = 4096;
constexpr std::size_t most_page_size = 32768;
constexpr std::size_t most_depth = 32;
constexpr std::uint64_t most_bytes = std::uint64_t{1} << 44U;  // LMDB maps all that a meta claims.

template <class Value>
Value load(const Page& page, std::size_t offset) {
  Value value;
  std::memcpy(&value, page.bytes.data() + offset, sizeof value);
  return value;
}

// Does nothing unless the node lies inside the page.
void add_node(Page& page, std::size_t offset) {
  const std::size_t key = offset + sizeof(NodeHeader);
  if (offset % 2 != 0 || key > page.bytes.size()) {
    return;
  }
  const auto header = load<NodeHeader>(page, offset);
  const std::size_t value = key + header.key_size;
  const bool large = !page.is_branch && header.flags == on_own_pages;
  const std::size_t in_leaf = large ? sizeof(PageNumber) : header.size;
  const std::uint64_t end = std::uint64_t{value} + (page.is_branch ? 0 : in_leaf);
  if (end > page.bytes.size() || (header.flags != 0 && !large)) {
    return;
  }
  Node node{{page.bytes.data() + key, header.key_size}};
  if (page.is_branch) {
    node.page = header.size;
  } else {
    node.size = header.size;
    // 0 would say that the value is in the leaf. Page 1 holds no value either.
    node.page = large ? std::max<PageNumber>(load<PageNumber>(page, value), 1) : 0;
  }
  page.nodes.push_back(node);
  page.used += end - offset + (end % 2);
}

bool is_plausible(const Tree& tree) {
  return tree.depth <= most_depth && (tree.depth == 0) == (tree.root == SIZE_MAX);
}

}  // namespace

KeyRange range_of_child(const Page& branch, std::size_t child, KeyRange range) {
  return {child == 0 ? range.low : branch.nodes[child].key,
          child + 1 == branch.nodes.size() ? range.high : branch.nodes[child + 1].key};
}

bool is_in_order(const Page& page) {
  const std::ptrdiff_t first = page.is_branch ? 1 : 0;
  return std::ssize(page.nodes) > first &&
         std::ranges::adjacent_find(page.nodes.begin() + first, page.nodes.end(),
                                    std::greater_equal(), &Node::key) == page.nodes.end();
}

bool lies_in(const Page& ordered, KeyRange range) {
  return (ordered.is_branch ? ordered.nodes[1].key > range.low
                            : ordered.nodes[0].key >= range.low) &&
         ordered.nodes.back().key < range.high;
}

std::string key_mark(std::string_view key) {
  std::string mark(key_mark_size, '\0');
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(mark.data()),
                               static_cast<std::uint32_t>(checksum(key)));
  return mark;
}

DataFile::DataFile(std::string path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (!file_ && errno == ENOENT) {
    throw Error(Error::Kind::damaged,
                path_ + " is missing; use a backup, or remove the directory to start anew");
  }
  if (!file_) {
    throw system_failure("cannot read " + path_);
  }
  measure();
  // Either meta page can tell the size of a page, and the second is found by that size.
  for (page_size_ = least_page_size; page_size_ <= most_page_size; page_size_ *= 2) {
    if (meta(0) || meta(1)) {
      return;
    }
  }
  throw Error(Error::Kind::damaged,
              fmt::format("{} {}; use a backup, or remove the directory to start anew", path_,
                          length_ == 0 ? "is empty" : "is damaged at its start"));
}

// Not fstat, after which Linux records the time of the next write to the nanosecond, at a cost.
bool DataFile::measure() {
  const off_t length = std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0);
  const std::size_t before = std::exchange(length_, length);
  return length_ >= before;
}

std::optional<Meta> DataFile::meta(std::size_t commit) const {
  MetaPage page{};
  const Meta& meta = page.meta;
  const bool sound = read((commit % 2) * page_size_, &page, sizeof page) &&
                     page.header.kind == PageKind::meta && page.magic == lmdb_magic &&
                     page.version == 1 && meta.free.page_size == page_size_ &&
                     (meta.free.flags & ~unsigned{MDB_NOSUBDIR}) == MDB_INTEGERKEY &&
                     meta.main.flags == 0 && is_plausible(meta.free) && is_plausible(meta.main) &&
                     meta.last_page < most_bytes / page_size_;
  return sound ? std::optional(meta) : std::nullopt;
}

Page DataFile::page(PageNumber number, bool is_branch) const {
  Page page{.bytes = std::vector<char>(page_size_), .is_branch = is_branch};
  if (number >= page_count() || !read(number * page_size_, page.bytes.data(), page_size_)) {
    return page;
  }
  const auto header = load<PageHeader>(page, 0);
  const std::size_t end = std::clamp<std::size_t>(header.lower, sizeof header, page_size_);
  const std::size_t count = (end - sizeof header) / sizeof(std::uint16_t);
  page.nodes.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto offset = load<std::uint16_t>(page, sizeof header + (i * sizeof(std::uint16_t)));
    if (offset >= header.upper) {
      add_node(page, offset);
    }
  }
  page.whole = header.number == number &&
               header.kind == (is_branch ? PageKind::branch : PageKind::leaf) && count > 0 &&
               header.lower % 2 == 0 && header.lower <= header.upper &&
               page.nodes.size() == count && header.upper + page.used == page_size_;
  return page;
}

std::size_t DataFile::pages_needed(const Node& row) const {
  return row.page == 0 ? 0 : (sizeof(OverflowHeader) + row.size + page_size_ - 1) / page_size_;
}

std::size_t DataFile::pages_held(const Node& row) const {
  OverflowHeader header{};
  const bool sound = row.page != 0 && row.page < page_count() &&
                     read(row.page * page_size_, &header, sizeof header) &&
                     header.number == row.page && header.kind == PageKind::overflow &&
                     header.pages <= page_count() - row.page;
  return sound ? header.pages : 0;
}

std::string DataFile::value(const Node& row, std::size_t limit) const {
  const std::size_t size = std::min(row.size, limit);
  if (row.page == 0) {
    return {row.key.data() + row.key.size(), size};
  }
  if (row.page >= page_count() || pages_needed(row) > page_count() - row.page) {
    return {};
  }
  std::string bytes(size, '\0');
  return read((row.page * page_size_) + sizeof(OverflowHeader), bytes.data(), size) ? bytes : "";
}

Error DataFile::damage(std::string_view finding) const {
  return {
      Error::Kind::damaged,
      fmt::format("{} is damaged ({}; `perdure backup DIR` copies what is sound to a new store)",
                  path_, finding)};
}

bool DataFile::read(std::size_t offset, void* bytes, std::size_t size) const {
  return TEMP_FAILURE_RETRY(pread(file_.get(), bytes, size, static_cast<off_t>(offset))) ==
         static_cast<ssize_t>(size);
}

}  // namespace perdure::lmdb
