#include "checkpoints/lmdb/guard.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "checkpoints/lmdb/survey.hpp"

namespace perdure::lmdb {
namespace {

constexpr std::size_t most_pages_kept = 64;

}  // namespace

void Guard::check_key(std::string_view key) {
  if (version_.meta.main.depth == 0) {
    return;
  }
  if (pages_.size() > most_pages_kept) {
    // Branches are few, and the next key is likely to pass them again.
    std::erase_if(pages_, [](const auto& known) { return !known.second.is_branch; });
    if (pages_.size() > most_pages_kept * 3 / 4) {
      pages_.clear();
    }
    large_rows_.clear();
    surrounded_.clear();
  }
  const Leaf leaf = find(key, Side::at);
  const std::vector<Node>& rows = leaf.page->nodes;
  const auto row = std::ranges::lower_bound(rows, key, {}, &Node::key);
  if (row != rows.end()) {
    check_row(*row);
    if (row->key == key) {
      return;
    }
  } else if (const std::optional<Leaf> next = next_to(leaf, true)) {
    check_row(next->page->nodes.front());
  }
  if (row != rows.begin()) {
    check_row(*std::prev(row));
  } else if (const std::optional<Leaf> previous = next_to(leaf, false)) {
    check_row(previous->page->nodes.back());
  }
}

// LMDB takes rows from the neighbours of a leaf until that is a quarter full. If it takes all that
// a branch has, it turns to the next branch, which the leaf after those leads through.
void Guard::check_erasure(std::string_view key) {
  check_key(key);
  check_key(std::string(key) + '\0');  // Where a seek for the key will end.
  if (version_.meta.main.depth == 0) {
    return;
  }
  const Leaf own = find(key, Side::at);
  if (surrounded_.contains(own.page)) {
    return;
  }
  for (const bool onward : {false, true}) {
    std::optional<Leaf> leaf = next_to(own, onward);
    for (std::size_t used = 0; leaf && used <= version_.file->page_size() / 4;) {
      used += leaf->page->used;
      leaf = next_to(*leaf, onward);
    }
  }
  surrounded_.insert(own.page);
}

void Guard::check_free_pages() const {
  const DataFile& file = *version_.file;
  if (!version_.has_witness || !version_.free.whole) {
    require_sound(version_, survey(version_, nullptr));
  }
  // Pages that were free again by the end of their commit were never written.
  for (PageNumber page = file.page_count(); page <= version_.meta.last_page; ++page) {
    if (is_in_use(version_, page)) {
      throw file.damage("it is cut short");
    }
  }
}

Guard::Leaf Guard::find(std::string_view key, Side side) {
  PageNumber number = version_.meta.main.root;
  KeyRange range;
  for (std::size_t height = version_.meta.main.depth; height > 1; --height) {
    const Page& branch = page(number, true, range);
    const auto first = branch.nodes.begin() + 1;
    const auto after = std::partition_point(first, branch.nodes.end(), [&](const Node& node) {
      return side == Side::at ? node.key <= key : node.key < key;
    });
    const auto child = static_cast<std::size_t>(after - first);
    number = branch.nodes[child].page;
    range = range_of_child(branch, child, range);
  }
  return {&page(number, false, range), range};
}

std::optional<Guard::Leaf> Guard::next_to(const Leaf& leaf, bool onward) {
  const KeyRange all;
  if (onward ? leaf.range.high == all.high : leaf.range.low == all.low) {
    return std::nullopt;
  }
  return onward ? find(leaf.range.high, Side::at) : find(leaf.range.low, Side::before);
}

const Page& Guard::page(PageNumber number, bool is_branch, KeyRange range) {
  const DataFile& file = *version_.file;
  auto known = pages_.find(number);
  if (known == pages_.end()) {
    Page read = file.page(number, is_branch);
    if (read.whole && is_in_order(read) && is_in_use(version_, number)) {
      known = pages_.emplace(number, std::move(read)).first;
    }
  }
  if (known == pages_.end() || known->second.is_branch != is_branch ||
      !lies_in(known->second, range)) {
    throw file.damage(page_finding(file, number));
  }
  return known->second;
}

void Guard::check_row(const Node& row) {
  if (large_rows_.contains(&row)) {
    return;
  }
  if (!is_intact(version_, row)) {
    throw version_.file->damage(row_finding(row));
  }
  if (row.page != 0) {
    large_rows_.insert(&row);
  }
}

}  // namespace perdure::lmdb
