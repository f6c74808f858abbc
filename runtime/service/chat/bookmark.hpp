#pragma once

// A client that does not send its history back holds a bookmark instead: the name of the event at
// which a round began. The ids of a response and of its items are made of one.

#include <optional>
#include <string>
#include <string_view>

#include "runtime/service/types/requester.hpp"

namespace perdure {

struct Bookmark {
  std::string session;
  Seq seq = 0;
  // Nobody can guess it, and it does not hold for a later session of the same name.
  std::string proof;
};

// `session` is any state of the session `id`.
[[nodiscard]] Bookmark bookmark_at(const std::string& id, const Session& session,
                                   const Entry& entry);

// Written as KIND_BOOKMARK, or with a detail as KIND_BOOKMARK:DETAIL.
struct BookmarkedId {
  std::string kind;
  Bookmark bookmark;
  std::string detail;
};

[[nodiscard]] std::string write_id(const BookmarkedId& id);

// Nothing for a text of another form.
[[nodiscard]] std::optional<BookmarkedId> read_id(std::string_view text);

// The session's log, if the bookmark holds and the session is that of `user`. Without a `user` it
// may be anyone's; an empty one means that it has none. It only reads the store.
[[nodiscard]] std::optional<Log> open_bookmark(Store& store, const Bookmark& bookmark,
                                               const std::optional<std::string>& user);

// For a bookmark that does not open. It does not tell why.
[[nodiscard]] Error unknown_bookmark(const std::string& session);

}  // namespace perdure
