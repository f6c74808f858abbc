#include "checkpoints/notes/postings.hpp"

#include <algorithm>
#include <bitset>
#include <utility>

#include <boost/endian/conversion.hpp>

#include "support/error.hpp"
#include "support/ranges.hpp"

namespace perdure {
namespace {

constexpr std::uint64_t era_size = 4096;
constexpr std::size_t posting_bytes = 5;

std::string era_key(const std::string& prefix, std::uint64_t number) {
  return prefix + number_bytes(number / era_size).substr(4);
}

Posting posting_at(std::string_view bytes, std::size_t at, std::uint64_t era = 0) {
  const auto* start = reinterpret_cast<const unsigned char*>(bytes.data()) + at;
  return {(era * era_size) + (boost::endian::load_big_u16(start) % era_size),
          boost::endian::load_big_u16(start + 2), start[4]};
}

}  // namespace

std::vector<std::vector<Posting>> read_postings(const Transaction& transaction,
                                                const std::string& prefix, std::uint64_t last,
                                                const std::vector<std::string>& terms) {
  std::vector<std::vector<Posting>> lists(terms.size());
  std::vector<std::string_view> eras((last / era_size) + 1);
  std::vector<KeyRange> wanted;
  for (const std::string& term : terms) {
    for (std::size_t era = 0; era < eras.size(); ++era) {
      wanted.push_back(only(era_key(prefix, era * era_size) + term));
    }
  }
  transaction.prefetch(wanted);
  // Without texts there are no postings, whatever has been added since `last` was read.
  for (std::size_t term = 0; last > 0 && term < terms.size(); ++term) {
    std::size_t bytes = 0;
    for (std::size_t era = 0; era < eras.size(); ++era) {
      eras[era] = get_checked(transaction, wanted[(term * eras.size()) + era].first).value_or("");
      bytes += eras[era].size();
    }
    lists[term].reserve(bytes / posting_bytes);
    for (std::size_t era = 0; era < eras.size(); ++era) {
      for (std::size_t at = 0; at + posting_bytes <= eras[era].size(); at += posting_bytes) {
        lists[term].push_back(posting_at(eras[era], at, era));
      }
    }
  }
  return lists;
}

void PostingEdits::add(std::uint64_t number, const Terms& terms) {
  auto& era = edits_[era_key(prefix_, number)];
  const std::uint64_t length = std::min<std::uint64_t>(terms.length, UINT16_MAX);
  for (const auto& [term, count] : terms.counts) {
    PERDURE_CHECK(term.size() <= max_term_bytes);
    const std::uint64_t packed =
        (number % era_size) << 24U | length << 8U | std::min<std::uint64_t>(count, UINT8_MAX);
    era[term].added.append(number_bytes(packed), sizeof packed - posting_bytes);
  }
}

void PostingEdits::remove(std::uint64_t number, const std::string& term) {
  edits_[era_key(prefix_, number)][term].removed.push_back(number % era_size);
}

void PostingEdits::remove_everywhere(const Transaction& transaction, std::uint64_t number) {
  for (const std::string& term : names_under(transaction, era_key(prefix_, number))) {
    remove(number, term);
  }
}

void PostingEdits::write(Transaction& transaction) const {
  std::vector<std::pair<std::string, const Edit*>> by_key;
  for (const auto& [era, terms] : edits_) {
    for (const auto& [term, edit] : terms) {
      by_key.emplace_back(era + term, &edit);
    }
  }
  std::ranges::sort(by_key);
  transaction.prefetch(map_to_vector(by_key, [](const auto& each) { return only(each.first); }));
  for (const auto& [key, edit] : by_key) {
    const std::optional<std::string_view> stored = transaction.get(key);
    // A damaged record stays as it is, for `verify` to report, and does not stop a deletion.
    if (stored && edit->added.empty() && !is_sound({key, *stored})) {
      continue;
    }
    const std::string all = std::string(stored ? checked({key, *stored}) : "") + edit->added;
    std::bitset<era_size> gone;
    for (const std::uint64_t number : edit->removed) {
      gone.set(number);
    }
    std::string kept;
    for (std::size_t at = 0; at + posting_bytes <= all.size(); at += posting_bytes) {
      kept.append(all, at, gone[posting_at(all, at).number] ? 0 : posting_bytes);
    }
    if (kept.empty()) {
      transaction.erase(key);
    } else {
      put_checked(transaction, key, kept);
    }
  }
}

}  // namespace perdure
