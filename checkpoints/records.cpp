#include "checkpoints/records.hpp"

#include <boost/endian/conversion.hpp>
#include <fmt/format.h>

#include "support/error_codes.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr std::size_t number_size = sizeof(std::uint64_t);

std::string checksum_of(std::string_view place, std::string_view bytes) {
  return number_bytes(checksum(bytes, checksum(place)));
}

}  // namespace

std::string number_bytes(std::uint64_t number) {
  std::string bytes(number_size, '\0');
  boost::endian::store_big_u64(reinterpret_cast<unsigned char*>(bytes.data()), number);
  return bytes;
}

std::uint64_t take_number(std::string_view& bytes) {
  if (bytes.size() < number_size) {
    throw Error(Error::Kind::damaged, "a record is too short");
  }
  const auto* start = reinterpret_cast<const unsigned char*>(bytes.data());
  bytes.remove_prefix(number_size);
  return boost::endian::load_big_u64(start);
}

std::string with_checksum(std::string_view place, std::string_view bytes) {
  return checksum_of(place, bytes).append(bytes);
}

bool has_checksum(std::string_view place, std::string_view record) {
  return record.size() >= number_size &&
         record.starts_with(checksum_of(place, record.substr(number_size)));
}

std::string_view without_checksum(std::string_view place, std::string_view record) {
  if (!has_checksum(place, record)) {
    throw Error(Error::Kind::damaged, "a stored record is damaged, and fails its checksum",
                ErrorCode::store_damaged);
  }
  return record.substr(number_size);
}

void check_blob_name(std::string_view hash) {
  if (hash.size() != 64 || hash.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    throw Error(Error::Kind::damaged, "a blob's name is not a hash");
  }
}

std::string lane_of(std::string_view user) {
  return user.empty() ? std::string(lane_without_user)
                      : digest(user).substr(0, lane_without_user.size());
}

Error session_is_busy(std::string_view session) {
  Error::Facts facts = {{"session", std::string(session)}};
  return {Error::Kind::owned,
          fmt::format("session {} is busy: another process is running it", session),
          ErrorCode::session_busy, std::move(facts)};
}

Error other_format(std::string_view where, std::string_view found, std::string_view ours) {
  return bad_input(fmt::format(
      "the store in {} has format {}, and this Perdure reads format {}; upgrade Perdure", where,
      found, ours));
}

}  // namespace perdure
