#include "runtime/service/log_follower.hpp"

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/service/types/access.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

// What one visit to the store gives.
struct LogPage {
  std::optional<Session> start;  // On the first visit: the session that the entries follow,
  RequestMark asked;             // and its latest request.
  std::vector<std::pair<Entry, std::string>> entries;
  bool has_more = false;
  std::optional<Draft> draft;
  std::optional<SessionView> view;
};

struct LogVisit {
  std::string id;
  std::optional<Seq> after;
  bool is_first = false;
  bool wants_draft = false;
  bool wants_view = false;
  std::function<std::string(const Entry&)> render;
};

bool is_asking(const Session& session) { return session.conversation.phase == Phase::asking; }

void read_start(const Log& log, Seq seq, LogPage& page) {
  page.start = seq == 0 ? Session() : load_state(log, seq, entry_at(log, seq).turn);
  if (is_asking(*page.start)) {
    const auto note = [&](const Entry& entry, std::size_t) {
      page.asked = {entry.seq, entry.time};
      return true;
    };
    scan(log, {page.start->conversation.last_reply + 1, seq}, note, {ModelAsked::type});
  }
}

LogPage read_page(const Requester& who, const LogVisit& visit) {
  constexpr std::size_t page_bytes = std::size_t{256} << 10U;
  const Log log = find_session(who.storage, visit.id);
  const Seq after = std::min(visit.after.value_or(log.head.seq), log.head.seq);
  LogPage page;
  if (visit.is_first) {
    read_start(log, after, page);
  }
  std::size_t bytes = 0;
  scan(log, {after + 1, log.head.seq}, [&](const Entry& entry, std::size_t size) {
    page.entries.emplace_back(entry, visit.render ? visit.render(entry) : "");
    page.has_more = entry.seq < log.head.seq;
    bytes += size;
    return bytes < page_bytes;
  });
  if (visit.wants_view && !page.has_more) {
    page.view = view_session(who, {visit.id});
  } else if (visit.wants_draft && log.summary.status == Status::running) {
    page.draft = read_draft(*log.store, visit.id);
  }
  // A follower can outlive its session, whose id another user's may then take.
  if ((page.start || page.view || !page.entries.empty()) && is_anothers(who, visit.id)) {
    throw unknown_session(visit.id);
  }
  return page;
}

// It takes an entry straight from a run in this process if that is the next one. All others it
// reads from the store.
class LogFollower : public std::enable_shared_from_this<LogFollower> {
 public:
  LogFollower(Fleet& fleet, const Requester& who, std::string id, std::optional<Seq> after,
              LogListener listener)
      : host_(&fleet.host()),
        who_{.storage = who.storage, .user = who.user},
        id_(std::move(id)),
        after_(after),
        tell_(std::move(listener)) {
    const auto show = [this] { guarded([this] { show_text(); }); };
    watching_ = fleet.watch(id_, {.on_entry = std::bind_front(&LogFollower::hear, this),
                                  .on_text = [show](std::string_view) { show(); },
                                  .on_progress = std::bind_front(&LogFollower::note_progress, this),
                                  .on_retry = show});
    if (tell_.on_rest) {
      resting_ = fleet.await_rest(id_, [this](const std::string& failure) {
        rest_ = failure;
        look_after(0);
      });
    }
    look_after(0);
  }

  void end() {
    has_ended_ = true;
    watching_ = resting_ = timer_ = reading_ = nullptr;
  }

 private:
  struct Progress {
    Seq after;
    std::string call;
    std::string text;
  };

  [[nodiscard]] const Drafts::Live* live() const { return host_->drafts.find(id_); }

  void guarded(const std::function<void()>& work) {
    const auto self = shared_from_this();
    try {
      work();
    } catch (const std::exception&) {
      if (!has_ended_) {
        end();
        tell_.on_failure(std::current_exception());
      }
    }
  }

  void hear(const Session& session, const Entry& entry) {
    is_reachable_ = who_.user.empty() || who_.user == session.work.user;
    guarded([&] {
      if (session_ && entry.seq == session_->seq + 1 && is_reachable_ && !tell_.render &&
          tell_.has_room()) {
        take_entry(entry, {});
      } else {
        look_after(0);
      }
    });
  }

  void note_progress(const std::string& call, const std::string& text) {
    constexpr std::size_t most_held = 1000;
    if (is_reachable_ && progress_.size() < most_held) {
      progress_.push_back({live() != nullptr ? live()->seq : 0, call, text});
      guarded([this] { show_progress(); });
    }
  }

  void look_after(Milliseconds delay) {
    if (!has_ended_) {
      timer_ = host_->loop.after(delay, [this] { guarded([this] { look(); }); });
    }
  }

  void look() {
    constexpr Milliseconds interval_running = 100;
    constexpr Milliseconds interval_otherwise = 250;
    const bool runs_elsewhere =
        live() == nullptr && session_ && status_of(*session_) == Status::running;
    look_after(runs_elsewhere ? interval_running : interval_otherwise);
    if (reading_ || !tell_.has_room()) {
      return;
    }
    if (!rest_ && session_ && live() != nullptr && live()->seq <= session_->seq) {
      show_text();
      show_progress();
      return;
    }
    LogVisit visit{id_,
                   session_ ? session_->seq : after_,
                   !session_,
                   live() == nullptr,
                   rest_ && rest_->empty(),
                   tell_.render};
    reading_ =
        host_->pool.run([who = who_, visit = std::move(visit)] { return read_page(who, visit); },
                        [this, was_resting = rest_.has_value()](std::future<LogPage> page) {
                          reading_.reset();
                          guarded([&] { take_page(page, was_resting); });
                        });
  }

  void take_page(std::future<LogPage>& read, bool was_resting) {
    LogPage page;
    try {
      page = read.get();
    } catch (const Shortage&) {
      return;  // The next look tries again.
    }
    if (page.start) {
      session_ = std::move(page.start);
      asked_ = page.asked;
      tell_.on_start(*session_);
      show_progress();
    }
    for (const auto& [entry, rendered] : page.entries) {
      if (!has_ended_ && entry.seq > session_->seq) {
        take_entry(entry, rendered);
      }
    }
    if (has_ended_) {
      return;
    }
    if (was_resting && !page.has_more) {
      if (!page.view) {
        throw Error(Error::Kind::failed, *rest_);
      }
      end();
      tell_.on_rest(std::move(*page.view));
    } else if (page.has_more || rest_ || (live() != nullptr && live()->seq > session_->seq)) {
      look_after(0);
    } else {
      show_text(page.draft ? &*page.draft : nullptr);
    }
  }

  void take_entry(const Entry& entry, const std::string& rendered) {
    apply_without_messages(*session_, entry);
    const bool asks = std::holds_alternative<ModelAsked>(entry.event);
    if (asks || !is_asking(*session_)) {
      asked_ = asks ? RequestMark{entry.seq, entry.time} : RequestMark();
      attempt_ = 0;
      if (std::exchange(shown_, 0) > 0 && !std::holds_alternative<ModelReplied>(entry.event)) {
        tell_.on_retry();
      }
    }
    if (!has_ended_ && entry.seq > after_.value_or(0)) {
      tell_.on_entry(*session_, entry, rendered);
    }
    show_progress();
  }

  void show_text(const Draft* stored = nullptr) {
    const Draft* draft = live() != nullptr ? &live()->draft : stored;
    if (draft == nullptr || asked_.seq == 0 || draft->asked != asked_ ||
        draft->attempt < attempt_ || !tell_.has_room()) {
      return;
    }
    if (std::exchange(attempt_, draft->attempt) != draft->attempt && std::exchange(shown_, 0) > 0) {
      tell_.on_retry();
    }
    if (!has_ended_ && draft->text.size() > shown_) {
      const std::size_t from = std::exchange(shown_, draft->text.size());
      tell_.on_text(asked_.seq, std::string_view(draft->text).substr(from));
    }
  }

  // Each comes after the entries that were durable when it was reported.
  void show_progress() {
    while (!has_ended_ && session_ && !progress_.empty() &&
           progress_.front().after <= session_->seq) {
      const Progress next = std::move(progress_.front());
      progress_.pop_front();
      if (tell_.has_room()) {
        tell_.on_progress(next.call, next.text);
      }
    }
  }

  Host* host_;
  Requester who_;
  std::string id_;
  std::optional<Seq> after_;
  LogListener tell_;
  std::optional<Session> session_;  // As far as it has been told, without messages.
  RequestMark asked_;               // The request that is open there, if any.
  std::uint64_t attempt_ = 0;
  std::size_t shown_ = 0;  // How much of that attempt's text has been told.
  std::deque<Progress> progress_;
  std::optional<std::string> rest_;  // Once the session is at rest: the failure, if any.
  bool is_reachable_ = true;
  bool has_ended_ = false;
  Handle watching_;
  Handle resting_;
  Handle timer_;
  Handle reading_;
};

}  // namespace

Handle follow_log(Fleet& fleet, const Requester& who, const std::string& id,
                  std::optional<Seq> after, LogListener listener) {
  auto follower = std::make_shared<LogFollower>(fleet, who, id, after, std::move(listener));
  return {follower.get(), [follower](void*) { follower->end(); }};
}

Seq last_seq(const Requester& who, const std::string& id) {
  return id.empty() ? 0 : who.storage.store->head(id).value_or(Head()).seq;
}

}  // namespace perdure
