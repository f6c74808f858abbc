#pragma once

// A stream of files as tar and zstd, through libarchive.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct archive;

namespace perdure {

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

class ArchiveWriter {
 public:
  explicit ArchiveWriter(int descriptor);

  // Records no owner and no time, so equal content gives equal bytes.
  void add(const std::string& name, std::string_view content);
  void finish();

 private:
  ArchiveHandle archive_;
};

// Whatever is not a sound archive throws a `damaged` Error.
class ArchiveReader {
 public:
  struct File {
    std::string name;
    std::string content;
  };

  explicit ArchiveReader(int descriptor);

  // Nothing at the end. A file over `limit` bytes is refused before it is unpacked.
  [[nodiscard]] std::optional<File> next(std::size_t limit);

 private:
  ArchiveHandle archive_;
};

}  // namespace perdure
