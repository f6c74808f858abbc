#include "checkpoints/bundle/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include "support/error.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

void require(bool succeeded, const ArchiveHandle& handle, Error::Kind kind) {
  if (!succeeded) {
    const char* reason = archive_error_string(handle.get());
    const int cause = kind == Error::Kind::failed ? archive_errno(handle.get()) : 0;
    throw Error(kind, std::string(reason != nullptr ? reason : "it ends early") +
                          (cause > 0 ? ": " + std::generic_category().message(cause) : ""));
  }
}

void require_written(bool succeeded, const ArchiveHandle& handle) {
  require(succeeded, handle, Error::Kind::failed);
}

void require_read(bool succeeded, const ArchiveHandle& handle) {
  require(succeeded, handle, Error::Kind::damaged);
}

}  // namespace

ArchiveWriter::ArchiveWriter(int descriptor) : archive_(archive_write_new(), archive_write_free) {
  archive* out = archive_.get();
  // Padding the last block would put zeros after the zstd frame, which `zstd -d` rejects.
  require_written(archive_write_set_format_ustar(out) == ARCHIVE_OK &&
                      archive_write_add_filter_zstd(out) == ARCHIVE_OK &&
                      archive_write_set_bytes_in_last_block(out, 1) == ARCHIVE_OK &&
                      archive_write_open_fd(out, descriptor) == ARCHIVE_OK,
                  archive_);
}

void ArchiveWriter::add(const std::string& name, std::string_view content) {
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                            archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0600);
  archive_entry_set_size(entry.get(), std::ssize(content));
  require_written(
      archive_write_header(archive_.get(), entry.get()) == ARCHIVE_OK &&
          archive_write_data(archive_.get(), content.data(), content.size()) == std::ssize(content),
      archive_);
}

void ArchiveWriter::finish() {
  require_written(archive_write_close(archive_.get()) == ARCHIVE_OK, archive_);
}

ArchiveReader::ArchiveReader(int descriptor) : archive_(archive_read_new(), archive_read_free) {
  constexpr std::size_t block_size = 65536;
  archive* in = archive_.get();
  require_read(archive_read_support_format_tar(in) == ARCHIVE_OK &&
                   archive_read_support_filter_zstd(in) == ARCHIVE_OK &&
                   archive_read_open_fd(in, descriptor, block_size) == ARCHIVE_OK,
               archive_);
}

std::optional<ArchiveReader::File> ArchiveReader::next(std::size_t limit) {
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  if (status == ARCHIVE_EOF) {
    return std::nullopt;
  }
  require_read(status == ARCHIVE_OK && archive_entry_pathname(entry) != nullptr, archive_);
  File file{archive_entry_pathname(entry)};
  const auto size = static_cast<std::size_t>(archive_entry_size(entry));
  if (size > limit) {
    throw Error(Error::Kind::damaged, fmt::format("{} unpacks to {} bytes, over the limit of {}",
                                                  brief(file.name, 80), size, limit));
  }
  file.content.resize(size);
  require_read(
      archive_read_data(archive_.get(), file.content.data(), size) == std::ssize(file.content),
      archive_);
  return file;
}

}  // namespace perdure
