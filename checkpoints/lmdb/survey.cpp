#include "checkpoints/lmdb/survey.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include <boost/icl/interval_set.hpp>
#include <fmt/format.h>

#include "checkpoints/lmdb/strays.hpp"

namespace perdure::lmdb {
namespace {

using Keys = boost::icl::interval_set<std::string>;

Keys::interval_type keys_in(KeyRange range) {
  return Keys::interval_type::right_open(std::string(range.low), std::string(range.high));
}

class Surveyor {
 public:
  Surveyor(const Version& version, const std::function<void(const Node&)>& visit)
      : version_(&version), visit_(&visit), taken_(version.file->page_count()) {}

  void walk_trees() {
    const Meta& meta = version_->meta;
    const FreeList& free = version_->free;
    if (!free.whole ||
        !std::ranges::all_of(free.holders, [&](PageNumber page) { return take(page); })) {
      findings_.emplace_back("its list of free pages is wrong");
    }
    if (meta.main.depth > 0) {
      walk(meta.main.root, meta.main.depth, {});
    }
    const auto pages = static_cast<std::size_t>(std::ranges::count(taken_, true));
    if (findings_.empty() &&
        (rows_ != meta.main.rows || 2 + pages + free.pages.size() != meta.last_page + 1 ||
         free.holders.size() != meta.free.branches + meta.free.leaves + meta.free.overflows)) {
      findings_.emplace_back("its pages do not add up");
    }
  }

  void read_strays() {
    for (const auto& [page, low, high] : stray_leaves(*version_, taken_)) {
      lost_ -= keys_in({low, high});
      last_key_.clear();
      read_rows(version_->file->page(page, false), {low, high});
    }
  }

  Survey result() {
    if (rows_ == version_->meta.main.rows) {
      lost_.clear();
    } else if (lost_.empty()) {
      lose({});
    }
    Survey found{std::move(findings_)};
    for (const Keys::interval_type& gap : lost_) {
      found.gaps.push_back({gap.lower(), gap.upper()});
    }
    return found;
  }

 private:
  // False if the page is missing, free, or part of something else.
  bool take(PageNumber page) {
    if (page >= taken_.size() || taken_[page] || !is_in_use(*version_, page)) {
      return false;
    }
    taken_[page] = true;
    return true;
  }

  void lose(KeyRange range) { lost_ += keys_in(range); }

  void walk(PageNumber number, std::size_t height, KeyRange range) {
    const Page page = take(number) ? version_->file->page(number, height > 1) : Page();
    if (!page.whole || !is_in_order(page) || !lies_in(page, range)) {
      findings_.push_back(page_finding(*version_->file, number));
    }
    // One wrong key, here or above, loses no other row. A page that belongs elsewhere loses all.
    const auto belongs = [&](const Node& node) {
      return node.key >= range.low && node.key < range.high;
    };
    if (!page.whole || std::ranges::none_of(page.nodes, belongs)) {
      lose(range);
    }
    if (!page.is_branch) {
      read_rows(page, range);
      return;
    }
    for (std::size_t child = 0; child < page.nodes.size(); ++child) {
      walk(page.nodes[child].page, height - 1, range_of_child(page, child, range));
    }
  }

  void read_rows(const Page& leaf, KeyRange range) {
    std::string after(range.low);  // The least key that follows the last one to be trusted.
    bool losing = false;
    for (const Node& row : leaf.nodes) {
      if (!*visit_ || is_intact(*version_, row)) {
        take_row(row);
      } else {
        findings_.push_back(row_finding(row));
        // If only its value is out of reach, there is no cause to doubt its key.
        if (!leaf.whole || has_its_pages(*version_, row)) {
          losing = true;
          continue;
        }
        lose({row.key, std::string(row.key) + '\0'});
      }
      if (std::exchange(losing, false)) {
        lose({after, row.key});
      }
      after.assign(row.key).push_back('\0');
    }
    if (losing) {
      lose({after, range.high});
    }
  }

  void take_row(const Node& row) {
    if (row.key > last_key_) {
      last_key_ = row.key;
      ++rows_;
    }
    for (std::size_t i = 0; i < version_->file->pages_needed(row); ++i) {
      if (!take(row.page + i)) {
        findings_.push_back(page_finding(*version_->file, row.page + i));
        break;
      }
    }
    if (*visit_) {
      (*visit_)(row);
    }
  }

  const Version* version_;
  const std::function<void(const Node&)>* visit_;
  std::vector<bool> taken_;
  std::size_t rows_ = 0;  // That are intact and in order.
  std::string last_key_;
  std::vector<std::string> findings_;
  Keys lost_;
};

}  // namespace

Survey survey(const Version& version, const std::function<void(const Node&)>& visit) {
  Surveyor surveyor(version, visit);
  surveyor.walk_trees();
  return surveyor.result();
}

Survey salvage(const Version& version, const std::function<void(const Node&)>& visit) {
  Surveyor surveyor(version, visit);
  surveyor.walk_trees();
  surveyor.read_strays();
  return surveyor.result();
}

void require_sound(const Version& version, const Survey& found) {
  const std::span<const std::string> all = found.findings;
  const std::size_t shown = std::min<std::size_t>(all.size(), 3);
  if (shown > 0) {
    throw version.file->damage(
        fmt::format("{}{}", fmt::join(all.first(shown), ", "),
                    all.size() > shown ? fmt::format(", and {} more", all.size() - shown) : ""));
  }
}

std::string page_finding(const DataFile& file, PageNumber number) {
  return fmt::format("page {} is {}", number,
                     number < file.page_count() ? "wrong" : "past its end");
}

std::string row_finding(const Node& row) {
  return fmt::format("the record {:?} is wrong or cut off", row.key.substr(0, 60));
}

}  // namespace perdure::lmdb
