#include "runtime/service/views/listing.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "runtime/service/types/age.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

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

Milliseconds time_since(const std::string& age) {
  return age.empty() ? 0 : std::max<Milliseconds>(wall_clock() - age_in(age), 0);
}

SessionFilter filter_of(const Requester& who, const ListRequest& request) {
  SessionFilter filter{.agent = request.agent,
                       .user = user_for(who, request.user),
                       .since = time_since(request.since),
                       .words = search_words(request.search)};
  if (filter.words.empty() && !trim(request.search).empty()) {
    throw bad_input("a search takes words or numbers, and this one has none");
  }
  // A damaged session may be stored with any status.
  for (const Status status : every_status()) {
    if (request.status == public_status(status)) {
      filter.status = status;
    }
  }
  return filter;
}

std::string group_of(const DailyUsage& daily, UsageGrouping by) {
  if (by == UsageGrouping::day) {
    const std::string time = format_time(daily.first);
    return time.substr(0, time.find('T'));
  }
  return by == UsageGrouping::agent ? daily.agent_name : daily.user;
}

}  // namespace

std::string user_for(const Requester& who, const std::string& asked) {
  return who.user.empty() ? asked : who.user;
}

void visit_sessions(const Requester& who, const SessionFilter& filter, const std::string& after,
                    const std::function<bool(SessionRow)>& visit) {
  const Listed place = place_after(after);
  if (Store* store = who.storage.store.get()) {
    find_sessions(*store, filter, place, [&](const Listed& listed) {
      std::optional<SessionRow> row = row_of(*store, listed.session, filter.since);
      if (!row) {
        return true;
      }
      row->cursor = fmt::format("{}.{}", listed.time, listed.session);
      return visit(std::move(*row));
    });
  }
}

Paged<SessionRow> list_sessions(const Requester& who, const ListRequest& request) {
  std::vector<SessionRow> rows;
  visit_sessions(who, filter_of(who, request), request.after, [&](SessionRow row) {
    if (!request.status || request.status == row.status) {
      rows.push_back(std::move(row));
    }
    return rows.size() < request.limit;
  });
  return page_of(std::move(rows), request);
}

UsageReport report_usage(const Requester& who, const UsageRequest& request) {
  const Milliseconds since = time_since(request.since);
  std::map<std::string, Usage> groups;
  if (Store* store = who.storage.store.get()) {
    for (const DailyUsage& daily : find_daily_usage(*store, user_for(who, request.user), since)) {
      Usage& sum = groups[group_of(daily, request.by)];
      sum = sum + daily.usage;
    }
  }
  UsageReport report;
  Usage total;
  for (const auto& [name, usage] : groups) {
    UsageRow row{usage_view(usage)};
    if (request.by == UsageGrouping::day) {
      row.day = name;
    } else {
      (request.by == UsageGrouping::agent ? row.agent : row.user) = name;
    }
    report.data.push_back(std::move(row));
    total = total + usage;
  }
  report.total = usage_view(total);
  return report;
}

}  // namespace perdure
