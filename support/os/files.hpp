#pragma once

// Files by descriptor. These block, and any thread may use them. A failure is an Error that names
// the file, and a Shortage if descriptors ran out.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace perdure {

// Takes the bytes done, and the bytes in all.
using OnProgress = std::function<void(std::uint64_t, std::uint64_t)>;

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// More than `limit` bytes is bad input.
[[nodiscard]] Descriptor open_to_read(const std::string& path);
void read_pieces(int descriptor, const std::string& name, std::uint64_t limit,
                 const std::function<void(std::string_view)>& take);
[[nodiscard]] std::string read_all(int descriptor, const std::string& name, std::size_t limit);
[[nodiscard]] std::string read_file(const std::string& path, std::size_t limit);
void write_all(int descriptor, const std::string& name, std::string_view bytes);

// Has `fill` write a new file, then durably puts it in the place of `path`. After a crash or an
// exception, `path` is the old file or the new one, whole.
void replace_file(const std::string& path, unsigned mode, const std::function<void(int)>& fill);

// A file without a name, which is gone once it is closed.
[[nodiscard]] Descriptor temporary_file(const std::string& directory);

// Makes the creation or renaming of entries in a directory durable.
void sync_directory(const std::string& path);

}  // namespace perdure
