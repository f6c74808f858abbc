#include "checkpoints/lmdb/version.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include "support/hash.hpp"

namespace perdure::lmdb {
namespace {

constexpr PageNumber first_tree_page = 2;
constexpr std::size_t word = sizeof(std::size_t);

std::size_t word_at(std::string_view bytes, std::size_t index) {
  std::size_t number = 0;
  std::memcpy(&number, bytes.data() + (index * word), word);
  return number;
}

// A row's key is a commit, and its value a count and that many pages, from the highest down.
class FreeListReader {
 public:
  FreeListReader(const DataFile& file, const Meta& meta) : file_(&file), meta_(&meta) {}

  FreeList read() {
    if (meta_->free.depth > 0 && !read_page(meta_->free.root, meta_->free.depth)) {
      return {};
    }
    std::ranges::sort(list_.pages);
    list_.whole = std::ranges::adjacent_find(list_.pages) == list_.pages.end();
    return list_.whole ? std::move(list_) : FreeList();
  }

 private:
  bool read_page(PageNumber number, std::size_t height) {
    const Page page = file_->page(number, height > 1);
    list_.holders.push_back(number);
    return page.whole && std::ranges::all_of(page.nodes, [&](const Node& node) {
             if (!page.is_branch) {
               return take_key(node.key) && take_row(node);
             }
             return (&node == page.nodes.data() || take_key(node.key)) &&
                    read_page(node.page, height - 1);
           });
  }

  bool take_key(std::string_view key) {
    list_.checksum = checksum(key, list_.checksum);
    if (key.size() != word || word_at(key, 0) < least_key_) {
      return false;
    }
    least_key_ = word_at(key, 0);
    return true;
  }

  bool take_row(const Node& row) {
    list_.last_commit = least_key_++;
    const std::size_t held = file_->pages_held(row);
    const std::string value = held >= file_->pages_needed(row) ? file_->value(row) : "";
    if (value.size() < word || word_at(value, 0) >= value.size() / word) {
      return false;
    }
    for (std::size_t i = 0; i < held; ++i) {
      list_.holders.push_back(row.page + i);
    }
    list_.checksum = checksum(value, list_.checksum + held);
    PageNumber least = first_tree_page;
    for (std::size_t i = word_at(value, 0); i > 0; --i) {
      const PageNumber page = word_at(value, i);
      if (page < least || page > meta_->last_page) {
        return false;
      }
      list_.pages.push_back(page);
      least = page + 1;
    }
    return true;
  }

  const DataFile* file_;
  const Meta* meta_;
  FreeList list_;
  std::size_t least_key_ = 1;
};

Version read_version(const DataFile& file, const Meta& meta,
                     const std::optional<Witness>& witness) {
  Version version{&file, meta, FreeListReader(file, meta).read(), witness && witness->meta == meta};
  if (version.has_witness && version.free.checksum != witness->free_checksum) {
    version.free = {};
  }
  return version;
}

// Every commit but the first frees pages under its own number, which confirms that number.
std::size_t true_commit(const Version& version) {
  return version.free.last_commit > 0 ? version.free.last_commit : version.meta.commit;
}

struct StoredWitness {
  Witness witness;
  std::uint64_t checksum = 0;
};

template <class Value>
std::string_view bytes_of(const Value* values, std::size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(Value)};
}

}  // namespace

WitnessFile::WitnessFile(const std::string& directory, bool writable)
    : path_(path_in(directory)),
      file_(open(path_.c_str(), O_CLOEXEC | (writable ? O_RDWR | O_CREAT : O_RDONLY), 0600)) {
  if (!file_ && (writable || errno != ENOENT)) {
    throw system_failure("cannot open " + path_);
  }
}

std::string WitnessFile::path_in(const std::string& directory) { return directory + "/witness"; }

std::optional<Witness> WitnessFile::read() const {
  StoredWitness stored;
  const bool sound = file_ && pread(file_.get(), &stored, sizeof stored, 0) == sizeof stored &&
                     stored.checksum == checksum(bytes_of(&stored.witness));
  return sound ? std::optional(stored.witness) : std::nullopt;
}

FreeList WitnessFile::free_list(const Witness& witness) const {
  FreeList list{.whole = true, .pages = std::vector<PageNumber>(witness.free_count)};
  const std::string_view copy = bytes_of(list.pages.data(), list.pages.size());
  const bool sound = pread(file_.get(), list.pages.data(), copy.size(), sizeof(StoredWitness)) ==
                         std::ssize(copy) &&
                     checksum(copy) == witness.copy_checksum;
  return sound ? list : FreeList();
}

std::optional<Version> WitnessFile::write_after(const DataFile& file, std::size_t before) const {
  for (const std::size_t commit : {before + 1, before}) {
    const std::optional<Meta> meta = file.meta(commit);
    if (!meta || meta->commit != commit) {
      continue;
    }
    Version version = read_version(file, *meta, std::nullopt);
    if (!version.free.whole) {
      break;
    }
    const std::vector<PageNumber>& pages = version.free.pages;
    const std::string_view copy = bytes_of(pages.data(), pages.size());
    StoredWitness stored{{*meta, version.free.checksum, pages.size(), checksum(copy)}};
    stored.checksum = checksum(bytes_of(&stored.witness));
    const std::string record = std::string(bytes_of(&stored)).append(copy);
    version.has_witness =
        std::cmp_greater_equal(pwrite(file_.get(), record.data(), record.size(), 0), sizeof stored);
    return version;
  }
  return std::nullopt;
}

void WitnessFile::clear() const {
  if (ftruncate(file_.get(), 0) != 0 || fsync(file_.get()) != 0) {
    throw system_failure("cannot write " + path_);
  }
}

void WitnessFile::lock() const {
  if (TEMP_FAILURE_RETRY(flock(file_.get(), LOCK_EX)) != 0) {
    throw system_failure("cannot lock " + path_);
  }
}

void WitnessFile::unlock() const { flock(file_.get(), LOCK_UN); }

Version version_at(const DataFile& file, std::size_t commit,
                   const std::optional<Witness>& witness) {
  if (witness && witness->meta.commit > commit) {
    throw file.damage(fmt::format(
        "it ends at commit {} of {}; if it is an older copy on purpose, remove the file `witness`",
        commit, witness->meta.commit));
  }
  const std::optional<Meta> meta = file.meta(commit);
  if (!meta || meta->commit != commit ||
      (witness && witness->meta.commit == commit && witness->meta != *meta)) {
    throw file.damage("the meta page of its last commit is wrong");
  }
  Version version = read_version(file, *meta, witness);
  if (version.has_witness) {
    return version;
  }
  if (!version.free.whole || true_commit(version) != commit ||
      (commit > 1 && version.free.last_commit == 0)) {
    throw file.damage("its last commit and its list of free pages do not agree");
  }
  // A commit may be under way, and then the other meta page rightly has the next number.
  const std::optional<Meta> other = file.meta(commit + 1);
  if (!other || (other->commit != commit + 1 &&
                 true_commit(read_version(file, *other, std::nullopt)) > commit)) {
    throw file.damage("a meta page hides its last commit");
  }
  return version;
}

Version latest_version(const DataFile& file, const WitnessFile& witness_file) {
  const std::optional<Witness> witness = witness_file.read();
  std::vector<Version> versions;
  // The witness stands in for a meta page, unless it is that of another file.
  if (witness) {
    Version recorded = read_version(file, witness->meta, witness);
    if (recorded.free.whole || file.meta(witness->meta.commit) == witness->meta) {
      versions.push_back(std::move(recorded));
    }
  }
  for (const std::optional<Meta>& meta : {file.meta(0), file.meta(1)}) {
    if (meta) {
      versions.push_back(read_version(file, *meta, witness));
    }
  }
  PERDURE_CHECK(!versions.empty());
  Version latest = *std::ranges::max_element(versions, {}, true_commit);
  if (latest.has_witness && !latest.free.whole) {
    latest.free = witness_file.free_list(witness.value());
  }
  return latest;
}

bool is_in_use(const Version& version, PageNumber page) {
  return page >= first_tree_page && page <= version.meta.last_page &&
         !std::ranges::binary_search(version.free.pages, page);
}

bool has_its_pages(const Version& version, const Node& row) {
  return row.page == 0 || (is_in_use(version, row.page) &&
                           version.file->pages_held(row) == version.file->pages_needed(row));
}

bool is_intact(const Version& version, const Node& row) {
  return has_its_pages(version, row) &&
         version.file->value(row, key_mark_size) == key_mark(row.key);
}

}  // namespace perdure::lmdb
