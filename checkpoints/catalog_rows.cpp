#include "checkpoints/catalog_rows.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/keys.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view place_start = "c/p/";
constexpr std::size_t facet_size = 24;
constexpr std::size_t most_task_bytes = 16'384;

// Users choose these names, and must not be able to find one that collides with another's.
std::string facet_of(const std::string& agent, const std::string& user) {
  return digest(number_bytes(agent.size()) + agent + user).substr(0, facet_size);
}

// Each part comes after its length.
std::string card_of(const std::vector<std::string>& parts) {
  std::string card;
  for (const std::string& part : parts) {
    card += static_cast<char>(part.size()) + part;
  }
  return card;
}

std::vector<IndexRow> place_rows(const std::string& id, const std::string& shelf,
                                 const Summary& summary, const std::string& user,
                                 const std::string& suffix = {}) {
  const std::set<std::string> facets = {facet_of({}, {}), facet_of(summary.agent, {}),
                                        facet_of({}, user), facet_of(summary.agent, user)};
  std::vector<std::string> parts = {position_of({summary.updated, id}) + suffix, shelf};
  parts.insert(parts.end(), facets.begin(), facets.end());
  std::vector<IndexRow> rows = {{key_of(id, "l") + suffix, card_of(parts)}};
  for (std::string& key : places_on(card_of(parts))) {
    rows.push_back({std::move(key), {}});
  }
  return rows;
}

// A subagent that needs a person gives its root a place on the shelf "+person", since the root's
// own summary does not tell of it before the root has nothing else to do or to wait for. The
// subagent knows neither its root's agent nor its time. With the time 0, the places of one family
// lie together, so a cursor passes them all.
std::vector<IndexRow> person_rows(const std::string& id, const Summary& summary,
                                  const std::string& user) {
  std::vector<IndexRow> rows = is_child(id)
                                   ? place_rows(root_of(id), fmt::format("+{}", person_shelf), {},
                                                user, ' ' + digest(id).substr(0, facet_size))
                                   : place_rows(id, std::string(person_shelf), summary, user);
  rows.erase(rows.begin());  // These places have no card.
  return rows;
}

// Nobody can resume a subagent by itself, or settle a call of one that has ended.
bool belongs_on_person_shelf(const std::string& id, const Summary& summary) {
  if (!is_child(id)) {
    return !summary.needs.empty();
  }
  const bool has_ended = summary.status == Status::done || summary.status == Status::failed ||
                         summary.status == Status::cancelled;
  return !has_ended && !summary.needs.empty() && summary.needs != "resume";
}

std::string inbox_name(std::uint64_t number) { return fmt::format("i{}", number); }

// A task waits in the queue until the session first runs.
const MessageAdded* user_message_in(const Event& event) {
  const auto* queued = std::get_if<Queued>(&event);
  const auto* message = queued != nullptr ? &queued->message : std::get_if<MessageAdded>(&event);
  return message != nullptr && message->speaker == Speaker::user ? message : nullptr;
}

bool has_task(const Conversation& conversation) {
  return conversation.first_user_message > 0 ||
         std::ranges::any_of(conversation.queue, is_from_user);
}

}  // namespace

std::string position_of(const Listed& place) {
  return number_bytes(static_cast<std::uint64_t>(INT64_MAX - place.time)) + place.session;
}

Listed listed_at(std::string_view position) {
  const auto time = static_cast<Milliseconds>(INT64_MAX - take_number(position));
  return {time, std::string(position.substr(0, position.find(' ')))};
}

std::string places_prefix(std::string_view shelf, const std::string& agent,
                          const std::string& user) {
  return fmt::format("{}{}/{}", place_start, shelf, facet_of(agent, user));
}

std::string word_prefix(std::string_view word) { return "c/w/" + number_bytes(checksum(word)); }

std::string mark_prefix(std::string_view mark) { return "c/x/" + number_bytes(checksum(mark)); }

std::string id_from_client(const std::string& metadata) {
  return metadata.empty() ? "" : parse_json(metadata).value_or(Json())[client_id_field].text();
}

std::string message_key(const std::string& session, std::string_view id) {
  return "c/m/" + number_bytes(checksum(id)) + session;
}

std::string usage_prefix(const std::string& user) {
  return user.empty() ? "c/u/" : "c/v/" + facet_of({}, user);
}

KeyRange cards_of(const std::string& id) { return {key_of(id, "l"), key_of(id, "l!")}; }

std::vector<std::string> places_on(std::string_view card) {
  std::vector<std::string_view> parts;
  while (!card.empty()) {
    parts.push_back(card.substr(1, static_cast<unsigned char>(card[0])));
    card.remove_prefix(1 + parts.back().size());
  }
  std::vector<std::string> keys;
  for (std::size_t facet = 2; facet < parts.size(); ++facet) {
    keys.push_back(fmt::format("{}{}/{}{}", place_start, parts[1], parts[facet], parts[0]));
  }
  return keys;
}

std::string_view position_in(std::string_view place) {
  return place.substr(place.find('/', place_start.size()) + 1 + facet_size);
}

std::string session_placed_by(std::string_view key) {
  return key.starts_with(place_start) ? listed_at(position_in(key)).session : "";
}

// Punctuation parts words too, so that a file's name is found by its stem. ASCII needs none of the
// tables of Unicode, which take a process a while to load.
std::vector<std::string> search_words(std::string_view text) {
  const auto is_in_word = [](char c) { return is_alphanumeric(c) || !is_ascii(c); };
  std::vector<std::string> words;
  // Unicode keeps a curly apostrophe within its word, but a search is typed with a straight one.
  const std::string straight = replace_all(std::string(head(text, most_task_bytes)), "\u2019", "'");
  for (text = straight; !text.empty() && words.size() < max_task_words;) {
    std::string run(text.begin(), std::ranges::find_if_not(text, is_in_word));
    text.remove_prefix(std::min(run.size() + 1, text.size()));
    std::ranges::transform(run, run.begin(), to_lower);
    for (std::string& word :
         std::ranges::all_of(run, is_ascii) ? std::vector{run} : words_of(fold_forms(run))) {
      if (!word.empty() && words.size() < max_task_words && !is_among(word, words)) {
        words.push_back(std::move(word));
      }
    }
  }
  return words;
}

SessionListing inbox_listing(const std::string& id, std::uint64_t number, const Summary& stored,
                             const Session& session) {
  return {id, inbox_name(number),
          place_rows(id, '+' + name_of(status_of(session)), stored, session.work.user,
                     fmt::format(" {}", number))};
}

CatalogWriter::CatalogWriter(std::string id, const Session& session, std::string default_user)
    : id_(std::move(id)),
      default_user_(std::move(default_user)),
      has_task_(has_task(session.conversation)),
      daily_(session.usage.daily),
      is_daily_listed_(status_of(session) != Status::running) {}

void CatalogWriter::note(const Session& session, const Event& event) {
  if (const MessageAdded* message = has_task_ ? nullptr : user_message_in(event)) {
    note_task(message->text);
  }
  if (const auto* added = std::get_if<MessageAdded>(&event)) {
    if (const std::string given = id_from_client(added->metadata); !given.empty()) {
      pending_[fmt::format("m{}", checksum(given))] = {{message_key(id_, given), {}}};
    }
  }
  if (std::holds_alternative<Forked>(event)) {
    // Its parent has spent all that came before.
    std::erase_if(pending_, [](const auto& listing) { return listing.first.starts_with('u'); });
    daily_ = {};
    pending_.erase("x");  // Its parent's client is not its own.
  }
  if (const auto* exchanged = std::get_if<Exchanged>(&event);
      exchanged != nullptr && !exchanged->marks.empty() && !is_child(id_)) {
    std::vector<IndexRow>& rows = pending_["x"] = {};
    for (const std::string& mark : std::set(exchanged->marks.begin(), exchanged->marks.end())) {
      rows.push_back({mark_prefix(mark) + id_, {}});
    }
  }
  if (const DailyUsage& now = session.usage.daily; now != daily_) {
    if (now.since != daily_.since) {
      list_daily();
    }
    daily_ = now;
    is_daily_listed_ = false;
  }
}

void CatalogWriter::note_task(std::string_view text) {
  has_task_ = true;
  if (!is_child(id_)) {
    std::vector<IndexRow>& rows = pending_["w"] = {};
    for (const std::string& word : search_words(text)) {
      rows.push_back({word_prefix(word) + id_, {}});
    }
  }
}

void CatalogWriter::note_drained(std::uint64_t number) { pending_[inbox_name(number)].clear(); }

void CatalogWriter::list_daily() {
  if (is_daily_listed_ || daily_.since == 0) {
    return;
  }
  is_daily_listed_ = true;
  DailyUsage daily = daily_;
  if (daily.user.empty()) {
    daily.user = default_user_;
  }
  const std::string rest = number_bytes(daily.first / one_day) + number_bytes(daily.since) + id_;
  std::vector<IndexRow>& rows = pending_[fmt::format("u{}", daily.since)];
  rows = {{usage_prefix({}) + rest, serialize(encode(daily))}};
  if (!daily.user.empty()) {
    rows.push_back({usage_prefix(daily.user) + rest, rows[0].value});
  }
}

std::vector<SessionListing> CatalogWriter::take(const Summary& summary, const std::string& user) {
  const bool is_running = summary.status == Status::running;
  const bool needs_person = belongs_on_person_shelf(id_, summary);
  if (!is_running || running_as_ != std::pair(summary.agent, user) ||
      needs_person != needs_person_) {
    std::vector<IndexRow>& rows = pending_["p"] =
        is_child(id_) ? std::vector<IndexRow>()
                      : place_rows(id_, name_of(summary.status), summary, user);
    needs_person_ = needs_person;
    if (needs_person) {
      const std::vector<IndexRow> more =
          person_rows(id_, summary, user.empty() ? default_user_ : user);
      rows.insert(rows.end(), more.begin(), more.end());
    }
    if (is_running) {
      rows.push_back({std::string(running_prefix) + id_, {}});
      running_as_.emplace(summary.agent, user);
    } else {
      running_as_.reset();
      list_daily();
    }
  }
  std::vector<SessionListing> listings;
  for (auto& [name, rows] : std::exchange(pending_, {})) {
    listings.push_back({id_, name, std::move(rows)});
  }
  return listings;
}

}  // namespace perdure
