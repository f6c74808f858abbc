#include "runtime/host/drafts.hpp"

#include <algorithm>
#include <utility>

#include "checkpoints/keys.hpp"

namespace perdure {
namespace {

constexpr Milliseconds draft_interval = 200;
// With many long replies under way, the writes come less often.
constexpr std::size_t draft_bytes_a_millisecond = 1000;

std::string draft_key(const std::string& id) { return key_of(id, "d"); }

void store_drafts(Store* store, const std::vector<SessionListing>& changes) noexcept {
  try {
    if (!changes.empty()) {
      store->write_listings(changes, {});
    }
  } catch (const std::exception&) {
    return;  // The session's next commit meets the same trouble, and reports it.
  }
}

}  // namespace

std::optional<Draft> read_draft(Store& store, const std::string& id) {
  std::optional<Draft> draft;
  static_cast<void>(damage_in([&] {
    for (const IndexRow& row : store.read_listings({only(draft_key(id))}, 1)) {
      std::string_view rest = row.value;
      const RequestMark asked{take_number(rest), static_cast<Milliseconds>(take_number(rest))};
      draft = Draft{asked, take_number(rest), std::string(rest)};
    }
  }));
  return draft;
}

Drafts::~Drafts() {
  pending_.reset();
  changed_.insert(stored_.begin(), stored_.end());
  store_drafts(store_, take_changes());
}

Observer Drafts::keep(const Journal& journal, Observer next) {
  const std::string& id = journal.id();
  const std::shared_ptr<Live> live(new Live{journal.committed()}, [this, id](Live* gone) {
    if (find(id) == gone) {
      live_.erase(id);
      note_change(id);
    }
    delete gone;
  });
  live_[id] = live.get();
  Observer observer = next;
  observer.on_entry = [this, id, live, tell = std::move(next.on_entry)](const Session& session,
                                                                        const Entry& entry) {
    live->seq = entry.seq;
    if (std::holds_alternative<ModelAsked>(entry.event)) {
      live->draft = {{entry.seq, entry.time}};
    } else if (session.conversation.phase != Phase::asking) {
      live->draft = {};
    }
    if (live->draft.text.empty()) {
      note_change(id);
    }
    tell(session, entry);
  };
  observer.on_text = [this, id, live, tell = std::move(next.on_text)](std::string_view text) {
    if (!text.empty()) {
      live->draft.text += text;
      note_change(id);
      tell(text);
    }
  };
  observer.on_retry = [this, id, live, tell = std::move(next.on_retry)] {
    live->draft = {live->draft.asked, live->draft.attempt + 1};
    note_change(id);
    tell();
  };
  return observer;
}

const Drafts::Live* Drafts::find(const std::string& id) const {
  const auto found = live_.find(id);
  return found != live_.end() ? found->second : nullptr;
}

void Drafts::note_change(const std::string& id) {
  if (const Live* live = find(id);
      (live == nullptr || live->draft.text.empty()) && !stored_.contains(id)) {
    changed_.erase(id);
    return;
  }
  changed_.insert(id);
  if (!pending_) {
    pending_ = loop_->after(draft_interval, [this] { write(); });
  }
}

// A draft is a listing of its session, and so goes when that is removed.
std::vector<SessionListing> Drafts::take_changes() {
  std::vector<SessionListing> changes;
  for (const std::string& id : std::exchange(changed_, {})) {
    SessionListing& listing = changes.emplace_back(SessionListing{id, "draft"});
    const Live* live = find(id);
    if (live == nullptr || live->draft.text.empty()) {
      stored_.erase(id);
      continue;
    }
    const auto& [asked, attempt, text] = live->draft;
    stored_.insert(id);
    listing.rows.push_back({draft_key(id), number_bytes(asked.seq) + number_bytes(asked.time) +
                                               number_bytes(attempt) + text});
  }
  return changes;
}

void Drafts::write() {
  pending_.reset();
  std::vector<SessionListing> changes = take_changes();
  if (changes.empty()) {
    return;
  }
  std::size_t bytes = 0;
  for (const SessionListing& listing : changes) {
    bytes += listing.rows.empty() ? 0 : listing.rows[0].value.size();
  }
  const Milliseconds pause =
      std::max(draft_interval, static_cast<Milliseconds>(bytes / draft_bytes_a_millisecond));
  pending_ = pool_->run_borrowing(
      [store = store_, changes = std::move(changes)] { store_drafts(store, changes); },
      [this, pause](std::future<void>) { pending_ = loop_->after(pause, [this] { write(); }); });
}

}  // namespace perdure
