#include "support/os/files.hpp"

#include <array>
#include <cerrno>
#include <filesystem>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/error.hpp"
#include "support/os/shortage.hpp"

namespace perdure {

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    close(number_);
  }
}

Descriptor open_to_read(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) {
    throw_if_shortage("cannot read " + path);
    throw bad_input(system_failure("cannot read " + path).what());
  }
  return file;
}

void read_pieces(int descriptor, const std::string& name, std::uint64_t limit,
                 const std::function<void(std::string_view)>& take) {
  std::array<char, 65536> buffer;
  for (std::uint64_t total = 0;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, buffer.data(), buffer.size()));
    if (count < 0) {
      throw bad_input(system_failure("cannot read " + name).what());
    }
    if (count == 0) {
      return;
    }
    if (total += count; total > limit) {
      throw bad_input(fmt::format("{} is larger than the limit of {} bytes", name, limit));
    }
    take({buffer.data(), static_cast<std::size_t>(count)});
  }
}

std::string read_all(int descriptor, const std::string& name, std::size_t limit) {
  std::string bytes;
  read_pieces(descriptor, name, limit, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

std::string read_file(const std::string& path, std::size_t limit) {
  return read_all(open_to_read(path).get(), path, limit);
}

void write_all(int descriptor, const std::string& name, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size()));
    if (count < 0) {
      throw_system_failure("cannot write " + name);
    }
    bytes.remove_prefix(count);
  }
}

void replace_file(const std::string& path, unsigned mode, const std::function<void(int)>& fill) {
  const std::filesystem::path directory = std::filesystem::absolute(path).parent_path();
  // Opened first, so that no shortage can come once the file is in place.
  const Descriptor folder(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) {
    throw_system_failure("cannot write " + path);
  }
  std::string draft = directory / ".perdure-XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) {
    throw_system_failure("cannot write " + path);
  }
  try {
    fill(file.get());
    if (fchmod(file.get(), mode) != 0 || fsync(file.get()) != 0 ||
        rename(draft.c_str(), path.c_str()) != 0) {
      throw_system_failure("cannot write " + path);
    }
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
  if (fsync(folder.get()) != 0) {
    throw system_failure("cannot sync " + directory.string());
  }
}

Descriptor temporary_file(const std::string& directory) {
  std::string name = directory + "/.perdure-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  // Whoever clears the directory of drafts may have removed it first.
  if (!file || (unlink(name.c_str()) != 0 && errno != ENOENT)) {
    throw_system_failure("cannot make a temporary file in " + directory);
  }
  return file;
}

void sync_directory(const std::string& path) {
  const Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory || fsync(directory.get()) != 0) {
    throw_system_failure("cannot sync " + path);
  }
}

}  // namespace perdure
