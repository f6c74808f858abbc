#include "runtime/service/views/session_list.hpp"

#include <charconv>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure {
namespace {

Json list_entry(const Log& log) {
  Status status = log.summary.status;
  if (status == Status::running && is_abandoned(log)) {
    status = Status::interrupted;
  }
  if (!log.head.inbox.empty()) {
    status = status_of(current_state(log));
  }
  return Json::Object{{"id", log.id},
                      {"status", name_of(status)},
                      {"turn", log.summary.turn},
                      {"agent", log.summary.agent},
                      {"task", log.summary.task},
                      {"updated", format_time(log.summary.updated)}};
}

// Null for one that was deleted meanwhile.
Json list_entry(Store& store, const std::string& id) {
  Json entry;
  const Refusal damage = damage_in([&] {
    const std::optional<Log> log = open_log(store, id);
    entry = log ? list_entry(*log) : Json();
  });
  if (damage) {
    entry = Json::Object{{"id", id}, {"status", "damaged"}, {"reason", *damage}};
  }
  return entry;
}

// A cursor is TIME.ID.
Listed place_after(const std::string& cursor) {
  Listed storage;
  if (cursor.empty()) {
    return storage;
  }
  const auto [end, error] =
      std::from_chars(cursor.data(), cursor.data() + cursor.size(), storage.time);
  if (error != std::errc() || *end != '.' || storage.time < 0 || cursor.size() > 200) {
    throw bad_input("that is not the cursor of a listed session");
  }
  storage.session = end + 1;
  return storage;
}

}  // namespace

Json list_sessions(const OpenStore& storage, const Page& page) {
  Json::Array sessions;
  Listed after = place_after(page.after);
  // More than once only if a session is deleted meanwhile.
  while (storage.store && sessions.size() < page.limit) {
    const std::size_t wanted = page.limit - sessions.size();
    const std::vector<Listed> found = storage.store->recent(after, wanted);
    for (const auto& [time, id] : found) {
      if (Json entry = list_entry(*storage.store, id); !entry.is_null()) {
        entry.set("cursor", fmt::format("{}.{}", time, id));
        sessions.push_back(std::move(entry));
      }
    }
    if (found.size() < wanted) {
      break;
    }
    after = found.back();
  }
  return sessions;
}

Json list_children(const Log& log) {
  Json::Array children;
  for (const std::string& id : descendants(*log.store, log.id)) {
    if (!is_child(id.substr(log.id.size() + 1))) {
      children.push_back(list_entry(*log.store, id));
    }
  }
  return children;
}

}  // namespace perdure
