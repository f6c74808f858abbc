#include "checkpoints/lmdb/witness.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fcntl.h>
#include <unistd.h>

#include "checkpoints/records.hpp"

namespace perdure::lmdb {
namespace {

constexpr std::string_view place = "witness";

}  // namespace

WitnessFile::WitnessFile(const std::string& directory, bool writable)
    : path_(path_in(directory)),
      file_(open(path_.c_str(), O_CLOEXEC | (writable ? O_RDWR | O_CREAT : O_RDONLY), 0600)) {
  if (!file_ && (writable || errno != ENOENT)) {
    throw system_failure("cannot open " + path_);
  }
}

std::string WitnessFile::path_in(const std::string& directory) { return directory + "/witness"; }

Witness WitnessFile::read() const {
  std::array<char, sizeof(std::uint64_t) + sizeof(Witness)> bytes{};
  const ssize_t size = file_ ? pread(file_.get(), bytes.data(), bytes.size(), 0) : 0;
  const std::string_view record(bytes.data(), std::max<ssize_t>(size, 0));
  if (!has_checksum(place, record)) {
    return {};
  }
  std::string_view numbers = without_checksum(place, record);
  Witness witness{take_number(numbers), take_number(numbers), take_number(numbers)};
  witness.durable = numbers.empty() ? witness.transaction : take_number(numbers);  // Format 1.
  return witness;
}

void WitnessFile::write(const Witness& witness) const {
  const std::string record =
      with_checksum(place, number_bytes(witness.transaction) + number_bytes(witness.last_page) +
                               number_bytes(witness.length) + number_bytes(witness.durable));
  static_cast<void>(pwrite(file_.get(), record.data(), record.size(), 0) < 0);
}

// Linux starts writing the range's dirty pages back, and keeps a page that it covers only in part.
void WitnessFile::hasten() const { posix_fadvise(file_.get(), 0, 1, POSIX_FADV_DONTNEED); }

void WitnessFile::clear() const {
  if (ftruncate(file_.get(), 0) != 0 || fsync(file_.get()) != 0) {
    throw system_failure("cannot write " + path_);
  }
}

}  // namespace perdure::lmdb
