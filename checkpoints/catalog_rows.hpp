#pragma once

// How the catalog lies in the store's listings. It finds sessions and what they have spent without
// reading their logs, of which it is a cache. Nothing here reads or writes a store.
//
//   c/                                  present once the rows cover every log
//   c/p/SHELF/FACET POSITION            a root session's place
//   s/ID/l                              its card: POSITION, SHELF and each FACET
//   c/w/WORD ID                         a word of its task
//   c/u/DAY SEQ ID                      a DailyUsage of any session
//   c/v/USER DAY SEQ ID                 the same, if it has a user
//   c/r/ID                              it is running, so its latest DailyUsage may have grown
//   c/x/MARK ID                         a mark of its latest chat exchange
//   c/m/MESSAGE ID                      a client has given one of its user's messages this id
//
// SHELF is the stored status. An entry in the inbox can change the status that is shown, so it adds
// a place and a card on the shelf "+STATUS", with a space and its number after their keys. FACET is
// a hash of an agent and a user, where either may be left open, so each combination of filters is
// one range. A session that needs a person also has places, without a card, on person_shelf. So
// has the root of a subagent that needs one, on the shelf "+person".
// POSITION is a countdown of the time when it last started or stopped, and then its id.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoints/codec.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

inline constexpr std::size_t max_task_words = 100;
inline constexpr std::string_view person_shelf = "person";
inline constexpr std::string_view running_prefix = "c/r/";

// A place in the list of sessions, which has the latest first, and then goes by id.
struct Listed {
  Milliseconds time = INT64_MAX;
  std::string session;
  bool operator==(const Listed&) const = default;
};

// Positions sort as the list does. The second function ignores the number of an inbox entry.
[[nodiscard]] std::string position_of(const Listed& place);
[[nodiscard]] Listed listed_at(std::string_view position);

// The start of the keys of these places, of that word's rows, and of that usage.
[[nodiscard]] std::string places_prefix(std::string_view shelf, const std::string& agent,
                                        const std::string& user);
[[nodiscard]] std::string word_prefix(std::string_view word);
[[nodiscard]] std::string usage_prefix(const std::string& user);
[[nodiscard]] std::string mark_prefix(std::string_view mark);

// A chat's client may give a message an id, which is then this member of its metadata.
inline constexpr const char* client_id_field = "message_id";
[[nodiscard]] std::string id_from_client(const std::string& metadata);
[[nodiscard]] std::string message_key(const std::string& session, std::string_view id);

// The whole keys of the places that a card stands for.
[[nodiscard]] KeyRange cards_of(const std::string& id);
[[nodiscard]] std::vector<std::string> places_on(std::string_view card);

// Empty unless this is the key of a place.
[[nodiscard]] std::string session_placed_by(std::string_view key);
[[nodiscard]] std::string_view position_in(std::string_view place);

// The first max_task_words different words and numbers, without regard to case.
[[nodiscard]] std::vector<std::string> search_words(std::string_view text);

// For an inbox entry that leaves a root session, which is stored as `stored`, as `session`.
[[nodiscard]] SessionListing inbox_listing(const std::string& id, std::uint64_t number,
                                           const Summary& stored, const Session& session);

// Follows one session's events, and gives the listings that they change. A turn of a session that
// goes on running changes none.
class CatalogWriter {
 public:
  // `session` is as the store has it. Usage without a user goes to `default_user`.
  CatalogWriter(std::string id, const Session& session, std::string default_user = {});

  // Call it after each event, with the session that this left.
  void note(const Session& session, const Event& event);
  void note_task(std::string_view text);
  void note_drained(std::uint64_t number);

  // For the commit that stores the session with this summary.
  [[nodiscard]] std::vector<SessionListing> take(const Summary& summary, const std::string& user);

 private:
  void list_daily();

  std::string id_;
  std::string default_user_;
  bool has_task_;
  DailyUsage daily_;
  bool is_daily_listed_;
  bool needs_person_ = false;
  // The agent and the user, while this writer has the session listed as running.
  std::optional<std::pair<std::string, std::string>> running_as_;
  std::map<std::string, std::vector<IndexRow>> pending_;  // By name.
};

}  // namespace perdure
