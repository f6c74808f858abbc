#include "runtime/service/chat/bookmark.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "checkpoints/reader.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t proof_length = 16;
constexpr std::size_t longest_session_id = 128;

bool may_be_root_id(std::string_view id) {
  return !id.empty() && id.size() <= longest_session_id && std::ranges::all_of(id, [](char c) {
    return is_alphanumeric(c) || c == '.' || c == '_' || c == '-';
  });
}

}  // namespace

// A family's name is random, and stays the same when the session moves.
Bookmark bookmark_at(const std::string& id, const Session& session, const Entry& entry) {
  return {id, entry.seq,
          digest(fmt::format("{} {} {}", session.provenance.family, entry.seq, entry.time))
              .substr(0, proof_length)};
}

std::string write_id(const BookmarkedId& id) {
  const auto& [session, seq, proof] = id.bookmark;
  return fmt::format("{}_{}{:x}_{}{}{}", id.kind, proof, seq, session, id.detail.empty() ? "" : ":",
                     id.detail);
}

std::optional<BookmarkedId> read_id(std::string_view text) {
  const std::size_t first = std::min(text.find('_'), text.size());
  const std::size_t second = text.find('_', first + 1);
  if (second == std::string_view::npos || second - first <= proof_length + 1) {
    return std::nullopt;
  }
  const std::size_t colon = std::min(text.find(':', second), text.size());
  const std::string_view digits = text.substr(0, second).substr(first + 1 + proof_length);
  BookmarkedId id;
  id.kind = text.substr(0, first);
  id.bookmark.proof = text.substr(first + 1, proof_length);
  id.bookmark.session = text.substr(second + 1, colon - second - 1);
  id.detail = text.substr(std::min(colon + 1, text.size()));
  if (std::from_chars(digits.begin(), digits.end(), id.bookmark.seq, 16).ptr != digits.end() ||
      id.bookmark.seq == 0 || !may_be_root_id(id.bookmark.session)) {
    return std::nullopt;
  }
  return id;
}

std::optional<Log> open_bookmark(Store& store, const Bookmark& bookmark,
                                 const std::optional<std::string>& user) {
  std::optional<Log> log = open_log(store, bookmark.session);
  if (!log || bookmark.seq > log->head.seq) {
    return std::nullopt;
  }
  const Session session = load_state(*log);
  if (user.value_or(session.work.user) != session.work.user ||
      bookmark_at(log->id, session, entry_at(*log, bookmark.seq)).proof != bookmark.proof) {
    return std::nullopt;
  }
  return log;
}

Error unknown_bookmark(const std::string& session) {
  return bad_input("there is no response of that id for this user", ErrorCode::no_such_session,
                   {{"session", session}});
}

}  // namespace perdure
