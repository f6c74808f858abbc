#include "checkpoints/kept_usage.hpp"

#include <fmt/format.h>

#include "checkpoints/codec.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr std::size_t kept_name_bytes = 24;

std::string kept_for(const std::string& user) {
  return std::string(kept_usage_prefix) +
         (user.empty() ? "u/" : "v/" + digest(user).substr(0, kept_name_bytes));
}

std::string kept_from(const std::string& user, Milliseconds time) {
  return fmt::format("{}{:08x}", kept_for(user), time / one_day);
}

std::string kept_key(const std::string& user, DailyUsage daily) {
  daily.user.clear();
  return kept_from(user, daily.first) + digest(serialize(encode(daily))).substr(0, kept_name_bytes);
}

}  // namespace

void keep_usage(Store& store, const std::vector<DailyUsage>& days) {
  std::vector<IndexChange> rows;
  for (const DailyUsage& daily : days) {
    const std::string value = serialize(encode(daily));
    rows.push_back({kept_key({}, daily), value});
    if (!daily.user.empty()) {
      rows.push_back({kept_key(daily.user, daily), value});
    }
  }
  if (!rows.empty()) {
    store.write_index(rows);
  }
}

std::vector<DailyUsage> find_kept_usage(Store& store, const std::string& user, Milliseconds since) {
  std::vector<DailyUsage> days;
  for (const IndexRow& row : store.read_index({{kept_from(user, since), kept_for(user) + '~'}})) {
    days.push_back(decode_daily_usage(parse_stored_json(row.value)));
  }
  return days;
}

void disown_usage(Store& store, const std::string& user) {
  std::vector<IndexChange> rows;
  for (DailyUsage& daily : find_kept_usage(store, user, 0)) {
    daily.user.clear();
    rows.push_back({kept_key(user, daily)});
    rows.push_back({kept_key({}, daily), serialize(encode(daily))});
  }
  if (!rows.empty()) {
    store.write_index(rows);
  }
}

}  // namespace perdure
