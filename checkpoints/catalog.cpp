#include "checkpoints/catalog.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "checkpoints/family.hpp"
#include "checkpoints/kept_usage.hpp"
#include "checkpoints/keys.hpp"
#include "checkpoints/reader.hpp"

namespace perdure {
namespace {

constexpr std::size_t listings_a_write = 2000;
constexpr std::size_t first_step = 128;
constexpr std::size_t longest_step = 8192;

std::string catalog_complete_key() { return std::string(listings_prefix); }

// As far as it can be read. A session whose head is damaged still has its events.
Log readable_log(Store& store, const std::string& id) {
  Log log{&store, id, {.seq = UINT64_MAX}};
  static_cast<void>(damage_in([&] { log = open_log(store, id).value_or(Log()); }));
  return log;
}

// A subagent of format 1 has no user but that of its root.
std::vector<SessionListing> listings_of(const Log& log, std::string& root_user) {
  Session session;
  CatalogWriter writer(log.id, session, is_child(log.id) ? root_user : "");
  const auto note = [&](const Entry& entry, std::size_t) {
    apply_without_messages(session, entry);
    writer.note(session, entry.event);
    return true;
  };
  static_cast<void>(damage_in([&] { scan(log, {1, log.head.seq}, note); }));
  Summary summary = log.head.summary.empty() ? summary_of(session) : log.summary;
  summary.needs = summary_of(session).needs;  // Format 1 did not store it.
  std::vector<SessionListing> listings = writer.take(summary, session.work.user);
  if (!is_child(log.id)) {
    root_user = session.work.user;
    if (!log.head.inbox.empty() && !damage_in([&] { session = current_state(log); })) {
      listings.push_back(inbox_listing(log.id, log.head.posted, summary, session));
    }
  }
  return listings;
}

// Gives the listings of all logs, some at a time, for as long as `take` returns true.
bool each_listing(Store& store,
                  const std::function<bool(const std::vector<SessionListing>&)>& take) {
  std::vector<SessionListing> some;
  std::map<std::string, std::string> users;  // By root, which sorts before its subagents.
  for (const std::string& id : store.sessions("")) {
    if (const Log log = readable_log(store, id); log.store != nullptr) {
      std::ranges::move(listings_of(log, users[root_of(id)]), std::back_inserter(some));
    }
    if (some.size() >= listings_a_write && !take(std::exchange(some, {}))) {
      return false;
    }
  }
  return some.empty() || take(some);
}

bool has_catalog(Store& store) {
  return !store.read_listings({only(catalog_complete_key())}, 1).empty();
}

// The store's rows, or else the same made from its logs.
class Catalog {
 public:
  explicit Catalog(Store& store) : store_(&store) {}

  // As Store::read_listings().
  std::vector<IndexRow> read(const std::vector<KeyRange>& ranges, std::size_t limit) {
    std::vector<IndexRow> rows;
    if (ranges.empty() || (!made_ && read_stored(ranges, limit, rows))) {
      return rows;
    }
    if (!made_) {
      make();
    }
    for (const auto& [first, end] : ranges) {
      auto row = made_->lower_bound(first);
      for (std::size_t n = 0; n < limit && row != made_->end() && row->first < end; ++n, ++row) {
        rows.push_back({row->first, row->second});
      }
    }
    return rows;
  }

  void each_row(KeyRange range, const std::function<void(const IndexRow&)>& take) {
    for (std::size_t count = longest_step; count == longest_step;) {
      const std::vector<IndexRow> rows = read({range}, longest_step);
      std::ranges::for_each(rows, take);
      count = rows.size();
      range.first = count > 0 ? only(rows.back().key).end : "";
    }
  }

 private:
  bool read_stored(std::vector<KeyRange> ranges, std::size_t limit, std::vector<IndexRow>& rows) {
    ranges.push_back(only(catalog_complete_key()));
    if (damage_in([&] { rows = store_->read_listings(ranges, limit); }) || rows.empty() ||
        rows.back().key != catalog_complete_key()) {
      rows.clear();
      return false;
    }
    rows.pop_back();
    return true;
  }

  void make() {
    std::map<std::string, std::string>& made = made_.emplace();
    each_listing(*store_, [&](const std::vector<SessionListing>& listings) {
      for (const SessionListing& listing : listings) {
        for (const auto& [key, value] : listing.rows) {
          made[key] = value;
        }
      }
      return true;
    });
  }

  Store* store_;
  std::optional<std::map<std::string, std::string>> made_;
};

// The stored statuses that can be shown as the one that is wanted, with an empty inbox.
std::vector<Status> stored_as(const std::optional<Status>& wanted) {
  if (!wanted) {
    return every_status();
  }
  return wanted == Status::interrupted ? std::vector{Status::running, Status::interrupted}
                                       : std::vector{*wanted};
}

// One search. It walks the places in order, in steps that double, and keeps those that have the
// words. Once the rarest word is seen to be in fewer sessions than a step, it goes by those
// instead. So its work is about the lesser of the two.
class Search {
 public:
  Search(Store& store, const SessionFilter& filter, const Listed& after)
      : store_(&store), catalog_(store), filter_(&filter), after_(position_of(after)) {
    if (filter.needs_person) {
      add_shelf(std::string(person_shelf), filter.agent, filter.since);
      add_shelf('+' + std::string(person_shelf), {}, 0);  // Its places name no agent.
      return;
    }
    for (const Status status : stored_as(filter.status)) {
      // One that runs keeps the place where it started, however long ago.
      add_shelf(name_of(status), filter.agent, status == Status::running ? 0 : filter.since);
      if (filter.status) {
        add_shelf('+' + name_of(status), filter.agent, filter.since);
      }
    }
  }

  void run(const std::function<bool(const Listed&)>& visit) {
    std::set<std::string> seen;
    bool is_last = false;
    for (std::size_t step = first_step; !is_last; step *= 2) {
      std::optional<Places> places = step <= longest_step ? by_rarest_word(step) : std::nullopt;
      is_last = places.has_value();
      if (!places) {
        step = std::min(step, 2 * longest_step);
        places = next_places(step);
        is_last = places->size() < step;
      }
      keep_with_words(*places);
      for (const std::string& place : *places) {
        const Listed listed = listed_at(position_in(place));
        if (!is_listed_twice(place, listed.session) && seen.insert(listed.session).second &&
            !visit(listed)) {
          return;
        }
      }
    }
  }

 private:
  using Places = std::vector<std::string>;  // Their keys.

  struct Shelf {
    std::string prefix;
    std::string end;
  };

  void add_shelf(const std::string& name, const std::string& agent, Milliseconds since) {
    const std::string prefix = places_prefix(name, agent, filter_->user);
    shelves_.push_back({prefix, prefix + position_of({since, "\xFF"})});
  }

  // No id goes on with a character before '!', but the number of an inbox entry does.
  [[nodiscard]] KeyRange rest_of(const Shelf& shelf) const {
    return {std::min(shelf.prefix + after_ + '!', shelf.end), shelf.end};
  }

  static void sort(Places& places) {
    std::ranges::sort(places, {}, [](const std::string& place) { return position_in(place); });
  }

  Places next_places(std::size_t count) {
    std::vector<KeyRange> ranges;
    ranges.reserve(shelves_.size());
    for (const Shelf& shelf : shelves_) {
      ranges.push_back(rest_of(shelf));
    }
    Places places;
    for (IndexRow& row : catalog_.read(ranges, count)) {
      places.push_back(std::move(row.key));
    }
    sort(places);
    if (places.size() >= count) {
      places.resize(count);
      after_ = position_in(places.back());
    }
    return places;
  }

  // All the places that are left, if some word is in fewer than `count` sessions.
  std::optional<Places> by_rarest_word(std::size_t count) {
    for (const std::string& word : filter_->words) {
      const std::string prefix = word_prefix(word);
      const std::vector<IndexRow> rows = catalog_.read({under(prefix)}, count);
      if (rows.size() < count) {
        std::vector<KeyRange> cards;
        cards.reserve(rows.size());
        for (const IndexRow& row : rows) {
          cards.push_back(cards_of(row.key.substr(prefix.size())));
        }
        return places_left_on(catalog_.read(cards, SIZE_MAX));
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] Places places_left_on(const std::vector<IndexRow>& cards) const {
    Places places;
    for (const IndexRow& card : cards) {
      std::ranges::move(places_on(card.value), std::back_inserter(places));
    }
    Places left;
    for (const Shelf& shelf : shelves_) {
      const KeyRange rest = rest_of(shelf);
      std::ranges::copy_if(places, std::back_inserter(left), [&](const std::string& place) {
        return rest.first <= place && place < rest.end;
      });
    }
    sort(left);
    return left;
  }

  void keep_with_words(Places& places) {
    for (const std::string& word : filter_->words) {
      const std::string prefix = word_prefix(word);
      std::vector<KeyRange> wanted;
      wanted.reserve(places.size());
      for (const std::string& place : places) {
        wanted.push_back(only(prefix + session_placed_by(place)));
      }
      std::set<std::string> found;
      for (const IndexRow& row : catalog_.read(wanted, 1)) {
        found.insert(row.key.substr(prefix.size()));
      }
      std::erase_if(places,
                    [&](const auto& place) { return !found.contains(session_placed_by(place)); });
    }
  }

  // The place that an inbox entry or a subagent gives a session does not count if the search also
  // meets the session's own.
  [[nodiscard]] bool is_listed_twice(const std::string& place, const std::string& id) const {
    if (position_in(place).substr(sizeof(Milliseconds)) == id) {
      return false;
    }
    const Summary stored = readable_log(*store_, id).summary;
    return filter_->needs_person
               ? !stored.needs.empty()
               : std::ranges::count(stored_as(filter_->status), stored.status) > 0;
  }

  Store* store_;
  Catalog catalog_;
  const SessionFilter* filter_;
  std::string after_;  // The last position that was passed.
  std::vector<Shelf> shelves_;
};

// The part of a DailyUsage that was spent from `since` on, which only its log can tell.
Usage spent_since(Store& store, const std::string& id, const DailyUsage& daily,
                  Milliseconds since) {
  const std::optional<Log> log = open_log(store, id);
  if (!log) {
    return daily.usage;
  }
  Usage spent;
  Session session = load_state(*log, daily.since - 1, entry_at(*log, daily.since).turn);
  scan(*log, {daily.since, log->head.seq}, [&](const Entry& entry, std::size_t) {
    // With the sum cleared, apply() leaves in it only what this event has spent.
    session.usage.daily.usage = {};
    apply_without_messages(session, entry);
    const bool is_same = session.usage.daily.since == daily.since;
    if (is_same && entry.time >= since) {
      spent = spent + session.usage.daily.usage;
    }
    return is_same;
  });
  return spent;
}

// Each DailyUsage leads to the one before it, and a fork begins with none.
void add_days_in_log(std::vector<DailyUsage>& days, const Log& log) {
  for (DailyUsage daily = load_state(log).usage.daily; daily.since > 0;) {
    const Seq since = days.emplace_back(std::move(daily)).since;
    daily = load_state(log, since - 1, entry_at(log, since).turn).usage.daily;
  }
}

std::string session_in_usage_key(const std::string& key, const std::string& prefix) {
  return key.substr(prefix.size() + (2 * sizeof(Seq)));
}

// This reads the rows of all sessions.
void add_days_in_catalog(std::vector<DailyUsage>& days, Store& store, const std::string& id) {
  const std::string prefix = usage_prefix({});
  Catalog(store).each_row(under(prefix), [&](const IndexRow& row) {
    if (session_in_usage_key(row.key, prefix) == id) {
      days.push_back(decode_daily_usage(parse_stored_json(row.value)));
    }
  });
}

}  // namespace

void ensure_catalog(Store& store) {
  const auto write = [&](const std::vector<SessionListing>& listings) {
    return store.write_listings(listings, catalog_complete_key());
  };
  if (!has_catalog(store) && each_listing(store, write)) {
    store.write_index({{catalog_complete_key(), ""}});
  }
}

void find_sessions(Store& store, const SessionFilter& filter, const Listed& after,
                   const std::function<bool(const Listed&)>& visit) {
  Search(store, filter, after).run(visit);
}

std::vector<std::string> sessions_marked(Store& store, const std::string& mark, std::size_t limit) {
  const std::string prefix = mark_prefix(mark);
  std::vector<std::string> ids;
  static_cast<void>(damage_in([&] {
    for (const IndexRow& row : store.read_listings({under(prefix)}, limit)) {
      ids.push_back(row.key.substr(prefix.size()));
    }
  }));
  return ids;
}

bool may_have_message(Store& store, const std::string& session, const std::string& id) {
  std::vector<IndexRow> rows;
  static_cast<void>(damage_in([&] {
    rows = store.read_listings({only(catalog_complete_key()), only(message_key(session, id))}, 1);
  }));
  return rows.size() != 1 || rows[0].key != catalog_complete_key();
}

std::vector<std::string> sessions_of_user(Store& store, const std::string& user) {
  std::vector<std::string> ids;
  if (!user.empty()) {
    find_sessions(store, {.user = user}, {}, [&](const Listed& listed) {
      ids.push_back(listed.session);
      return true;
    });
  }
  return ids;
}

std::vector<DailyUsage> daily_usage_of(Store& store, const std::string& id) {
  std::vector<DailyUsage> days;
  for (const std::string& member : family_of(store, id)) {
    const auto read_log = [&] {
      if (const std::optional<Log> log = open_log(store, member)) {
        add_days_in_log(days, *log);
      }
    };
    if (damage_in(read_log)) {
      static_cast<void>(damage_in([&] { add_days_in_catalog(days, store, member); }));
    }
  }
  return days;
}

std::vector<DailyUsage> find_daily_usage(Store& store, const std::string& user,
                                         Milliseconds since) {
  // Of the copies of one DailyUsage, the one that has grown most. Each is with the id of its
  // session, unless it is a kept one.
  std::map<std::pair<std::string, Seq>, std::pair<std::string, DailyUsage>> found;
  const auto size_of = [](const DailyUsage& daily) {
    return std::pair(daily.usage.input + daily.usage.output, daily.usage.cost);
  };
  const auto add = [&](std::string id, const DailyUsage& daily) {
    if (daily.since > 0 && daily.last >= since && (user.empty() || daily.user == user)) {
      auto& known = found[{daily.nonce, daily.since}];
      if (known.second.since == 0 || size_of(daily) > size_of(known.second)) {
        known = {std::move(id), daily};
      }
    }
  };
  Catalog catalog(store);
  // These come first, so that one that stops meanwhile is among the rows.
  catalog.each_row(under(std::string(running_prefix)), [&](const IndexRow& row) {
    const Log log = readable_log(store, row.key.substr(running_prefix.size()));
    if (!log.head.summary.empty() && log.summary.turn > 0 && log.summary.updated >= since) {
      static_cast<void>(damage_in([&] { add(log.id, load_state(log).usage.daily); }));
    }
  });
  const std::string prefix = usage_prefix(user);
  catalog.each_row({prefix + number_bytes(since / one_day), under(prefix).end},
                   [&](const IndexRow& row) {
                     add(session_in_usage_key(row.key, prefix),
                         decode_daily_usage(parse_stored_json(row.value)));
                   });
  // These come last, so that a session which is deleted meanwhile is among them.
  for (const DailyUsage& daily : find_kept_usage(store, user, since)) {
    add({}, daily);
  }
  std::vector<DailyUsage> days;
  days.reserve(found.size());
  for (auto& [name, kept] : found) {
    auto& [id, daily] = kept;
    // Without a log, all of it counts at the time of its last request.
    if (daily.first < since && !id.empty()) {
      daily.usage = spent_since(store, id, daily, since);
    }
    days.push_back(std::move(daily));
  }
  return days;
}

}  // namespace perdure
