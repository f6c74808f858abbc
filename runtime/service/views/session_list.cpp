#include <charconv>

#include <boost/describe/enum_from_string.hpp>
#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/service/views/session_view.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure {
namespace {

SessionRow row_of(const Log& log) {
  Status status = log.summary.status;
  if (status == Status::running && is_abandoned(log)) {
    status = Status::interrupted;
  }
  if (!log.head.inbox.empty()) {
    status = status_of(current_state(log));
  }
  return {log.id,           public_status(status),           log.summary.turn, log.summary.agent,
          log.summary.task, format_time(log.summary.updated)};
}

// Nothing for one that was deleted meanwhile.
std::optional<SessionRow> row_of(Store& store, const std::string& id) {
  std::optional<SessionRow> row;
  const Refusal damage = damage_in([&] {
    if (const std::optional<Log> log = open_log(store, id)) {
      row = row_of(*log);
    }
  });
  return damage ? SessionRow{.id = id, .status = SessionStatus::damaged, .reason = *damage} : row;
}

// A cursor is TIME.ID.
Listed place_after(const std::string& cursor) {
  Listed place;
  if (cursor.empty()) {
    return place;
  }
  const auto [end, error] =
      std::from_chars(cursor.data(), cursor.data() + cursor.size(), place.time);
  if (error != std::errc() || *end != '.' || place.time < 0 || cursor.size() > 200) {
    throw bad_input("that is not the cursor of a listed session");
  }
  place.session = end + 1;
  return place;
}

}  // namespace

SessionStatus public_status(Status status) {
  SessionStatus shown{};
  PERDURE_CHECK(boost::describe::enum_from_string(name_of(status).c_str(), shown));
  return shown;
}

Paged<SessionRow> list_sessions(const Requester& who, const Paging& paging) {
  Store* store = who.storage.store.get();
  std::vector<SessionRow> rows;
  Listed after = place_after(paging.after);
  // More than once only if a session is deleted meanwhile.
  while (store != nullptr && rows.size() < paging.limit) {
    const std::size_t wanted = paging.limit - rows.size();
    const std::vector<Listed> found = store->recent(after, wanted);
    for (const auto& [time, id] : found) {
      if (std::optional<SessionRow> row = row_of(*store, id)) {
        row->cursor = fmt::format("{}.{}", time, id);
        rows.push_back(std::move(*row));
      }
    }
    if (found.size() < wanted) {
      break;
    }
    after = found.back();
  }
  return page_of(std::move(rows), paging);
}

std::vector<SessionRow> list_children(const Log& log) {
  std::vector<SessionRow> children;
  for (const std::string& id : descendants(*log.store, log.id)) {
    if (auto row = is_child(id.substr(log.id.size() + 1)) ? std::nullopt : row_of(*log.store, id)) {
      children.push_back(std::move(*row));
    }
  }
  return children;
}

}  // namespace perdure
