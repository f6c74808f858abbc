#pragma once

// The data file as one commit left it, and whether to believe that.
//
// LMDB has no checksum over a meta page or its lists of free pages, and nothing can be added to a
// commit that would cover them. So after each commit they are recorded in a witness, in a file of
// its own. That is never synced: a witness may be out of date, but is never ahead of the data.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "checkpoints/lmdb/pages.hpp"

namespace perdure::lmdb {

struct FreeList {
  bool whole = false;               // If not, the rest is empty.
  std::vector<PageNumber> pages;    // In order.
  std::vector<PageNumber> holders;  // The pages that the list itself is on.
  std::size_t last_commit = 0;      // The latest that has freed a page.
  std::uint64_t checksum = 0;
};

struct Version {
  const DataFile* file = nullptr;
  Meta meta;
  FreeList free;
  bool has_witness = false;
};

struct Witness {
  Meta meta;
  std::uint64_t free_checksum = 0;
  std::size_t free_count = 0;  // The numbers of these pages follow it in the file.
  std::uint64_t copy_checksum = 0;
};

class WitnessFile {
 public:
  WitnessFile(const std::string& directory, bool writable);

  [[nodiscard]] static std::string path_in(const std::string& directory);

  [[nodiscard]] std::optional<Witness> read() const;

  // Its copy of the list of free pages, for when the data file has lost that. It has no holders.
  [[nodiscard]] FreeList free_list(const Witness& witness) const;

  // For the commit that follows `before`, or for that one if the transaction changed nothing. A
  // failure leaves the witness out of date, which is safe.
  [[nodiscard]] std::optional<Version> write_after(const DataFile& file, std::size_t before) const;

  // Durably, for another data file to take the place of this one.
  void clear() const;

  // Writers hold this from before a commit until after its witness, or else the next would often
  // find none.
  void lock() const;
  void unlock() const;

 private:
  std::string path_;
  Descriptor file_;
};

// Throws a `damaged` Error unless `commit` is the last and its meta page is sound. To a reader, a
// later commit can look like such damage.
[[nodiscard]] Version version_at(const DataFile& file, std::size_t commit,
                                 const std::optional<Witness>& witness);

// The latest that can be made out, if a meta page or the list of free pages is damaged. Nobody else
// may have the store open.
[[nodiscard]] Version latest_version(const DataFile& file, const WitnessFile& witness_file);

// A number that leads to a free page may find an earlier state there, with all its checksums right.
[[nodiscard]] bool is_in_use(const Version& version, PageNumber page);

// LMDB can read and free its value.
[[nodiscard]] bool has_its_pages(const Version& version, const Node& row);

// That, and its key is as it was written. The value may be damaged.
[[nodiscard]] bool is_intact(const Version& version, const Node& row);

}  // namespace perdure::lmdb
