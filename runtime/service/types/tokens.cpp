#include "runtime/service/types/tokens.hpp"

#include <charconv>
#include <vector>

#include <fmt/format.h>

#include "checkpoints/keys.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"

namespace perdure {
namespace {

// A token is the mark, the time at which it expires in hex, and a secret of 160 bits.
constexpr std::string_view mark = "pdu_";
constexpr std::size_t time_length = 12;
constexpr std::size_t secret_length = 32;

constexpr const char* rows = "token/";

std::string time_text(Milliseconds time) { return fmt::format("{:0{}x}", time, time_length); }

// 0 if it is no token.
Milliseconds expiry_of(std::string_view token) {
  Milliseconds time = 0;
  if (token.starts_with(mark) && token.size() == mark.size() + time_length + secret_length) {
    const std::string_view digits = token.substr(mark.size(), time_length);
    std::from_chars(digits.begin(), digits.end(), time, 16);
  }
  return time;
}

// The rows are in the order in which they expire.
std::string row_of(std::string_view token) {
  return rows + time_text(expiry_of(token)) + '/' + digest(token);
}

}  // namespace

std::string issue_token(Store& store, const Grant& grant) {
  std::string token = std::string(mark) + time_text(grant.expires_at) + random_name(secret_length);
  const Json value = Json::Object{{"user", grant.user}, {"may_approve", grant.may_approve}};
  std::vector<IndexChange> changes = {{row_of(token), serialize(value)}};
  for (IndexRow& expired : store.read_index({{rows, rows + time_text(wall_clock())}})) {
    changes.push_back({std::move(expired.key)});
  }
  store.write_index(changes);
  return token;
}

bool may_be_token(std::string_view token) { return expiry_of(token) > 0; }

std::optional<Grant> grant_of(Store& store, std::string_view token) {
  const std::vector<IndexRow> found = expiry_of(token) > wall_clock()
                                          ? store.read_index({only(row_of(token))})
                                          : std::vector<IndexRow>();
  if (found.empty()) {
    return std::nullopt;
  }
  const Json value = parse_stored_json(found.front().value);
  PERDURE_CHECK(!value["user"].text().empty());  // It would stand for an operator.
  return Grant{value["user"].text(), value["may_approve"].is_true(), expiry_of(token)};
}

void revoke_tokens(Store& store, const std::string& user) {
  std::vector<IndexChange> changes;
  for (IndexRow& row : store.read_index({under(rows)})) {
    if (parse_stored_json(row.value)["user"].text() == user) {
      changes.push_back({std::move(row.key)});
    }
  }
  if (!changes.empty()) {
    store.write_index(changes);
  }
}

}  // namespace perdure
