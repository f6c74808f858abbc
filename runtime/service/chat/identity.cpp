#include "runtime/service/chat/identity.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/catalog.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/reader.hpp"
#include "runtime/service/chat/match.hpp"
#include "runtime/sessions/branches.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr Milliseconds longest_retry = 1'800'000;

// The calls of a session without a name have ids of the form SESSION_SECRET-N. With these lengths
// they stay within the 40 characters that OpenAI takes, should a client pass one on.
constexpr std::size_t hash_length = 10;
constexpr std::size_t secret_length = 10;

// The secret of a branch starts with this much of what follows the dot in its id.
constexpr std::size_t tag_length = 4;
constexpr std::size_t longest_root_in_call = 24;

// The branch of `root` that made the call, or empty.
std::string branch_that_made(Store& store, const std::string& root, const std::string& call) {
  const std::size_t mark = call.find('_');
  if (mark == std::string::npos || call.size() <= mark + tag_length) {
    return {};
  }
  for (const std::string& id :
       store.sessions(branch_prefix(root) + call.substr(mark + 1, tag_length))) {
    const std::optional<Log> log = is_child(id) ? std::nullopt : open_log(store, id);
    if (log && is_own_call(load_state(*log).provenance, call)) {
      return id;
    }
  }
  return {};
}

// The session that handed out a call or a question in the history, or none. A request that has left
// out the session's user gets another branch, which shows it nothing and repeats nothing.
ChatTarget issuer(const Requester& who, const std::string& user, const ChatHistory& history) {
  Store& store = *who.storage.store;
  std::string tried;
  for (const Line& line : history.lines) {
    const auto* reply = std::get_if<ModelReplied>(&line);
    const std::string call = reply == nullptr ? "" : call_behind(*reply);
    const std::string id = call.substr(0, call.find('_'));
    if (id == call || !is_plain_name(id) || std::exchange(tried, id) == id) {
      continue;
    }
    if (const std::optional<Log> log = open_log(store, id)) {
      const Session session = load_state(*log);
      const ServedAgent* agent = who.served->of(session);
      if ((is_own_call(session.provenance, call) || !branch_that_made(store, id, call).empty()) &&
          (user.empty() || session.work.user == user) && agent != nullptr &&
          agent->name == history.settings.agent) {
        return session.work.user == user ? ChatTarget{.id = id} : ChatTarget{.resembles = id};
      }
    }
  }
  return {};
}

// The id of a session without a name starts with a hash of its first request, and then the time.
std::string id_at(const std::string& start, Milliseconds time) {
  return fmt::format("{}{:011x}", start, time);
}

// The session that the same request began last, if that was recent enough for a retry, or empty.
std::string latest_begun(Store& store, const std::string& user, const std::string& start,
                         std::size_t length) {
  const std::vector<std::string> begun = store.sessions(start);
  if (begun.empty() || begun.back() < id_at(start, wall_clock() - longest_retry)) {
    return {};
  }
  const std::optional<Log> log = open_log(store, begun.back().substr(0, length));  // Not its forks.
  return log && load_state(*log).work.user == user ? log->id : "";
}

// The id itself unless it has the form of a branch's.
std::string root_of_branch(const std::string& id) {
  const std::size_t dot = id.rfind('.');
  return dot != std::string::npos && id.size() - dot - 1 == branch_hash_length ? id.substr(0, dot)
                                                                               : id;
}

// The session of a bookmark, if it is this user's with this agent.
ChatTarget bookmarked(const Requester& who, const std::string& user, const Bookmark& bookmark,
                      const ChatHistory& history) {
  const std::optional<Log> log = open_bookmark(*who.storage.store, bookmark, user);
  return log && (history.follows || log->summary.agent == history.settings.agent)
             ? ChatTarget{.id = log->id}
             : ChatTarget();
}

// Whether the session began with a request that had another dialogue.
bool is_sequel(const Log& log, const Entry& exchange) {
  bool differs = false;
  const auto compare = [&](const Entry& first, std::size_t) {
    differs =
        std::get<Exchanged>(first.event).history != std::get<Exchanged>(exchange.event).history;
    return false;
  };
  scan(log, {1, exchange.seq}, compare, {Exchanged::type});
  return differs;
}

// Finds a chat by what was said in it last. Each exchange marks its session with two hashes: of the
// whole dialogue, and of its newest message for a client that trims.
//
// A request with neither a user nor a session's name may be a stranger's, who has said the same and
// was given the same answers. It has to bring the whole dialogue, and that has to be long.
class MarkFinder {
 public:
  MarkFinder(const Requester& who, const ChatSender& sender, const ChatHistory& history)
      : who_(&who), history_(&history), user_(user_in(history.settings.variables)) {
    names_session_ = !sender.session.empty();
    is_nameless_ = user_.empty() && !names_session_;
    Json::Array scope = {history.settings.agent, user_, sender.session};
    if (is_nameless_) {
      scope.emplace_back(history.settings.caller.value().instructions);
      for (const Variable& variable : history.settings.variables) {
        scope.emplace_back(Json::Array{variable.name, variable.value});
      }
    }
    scope_ = serialize(scope);
  }

  [[nodiscard]] std::vector<std::string> marks() const {
    std::vector<std::string> all = {mark(history_->exchange.history)};
    if (!is_nameless_) {
      all.push_back(mark(history_->exchange.newest));
    }
    return all;
  }

  // The session whose latest request this one repeats, if that came after `since`; or empty.
  [[nodiscard]] std::string repeated(Milliseconds since) const {
    return only_one(history_->exchange.history, [&](const Log&, const ChatMatch& match) {
      return match.kind == ChatMatch::Kind::same && match.exchange.time >= since;
    });
  }

  // The session whose latest reply this request follows, or that has had it as the sequel to a
  // reply of its own; or empty. Many clients retry without saying so. But a history that a program
  // has made up may be sent twice on purpose.
  [[nodiscard]] std::string continued() const {
    const auto replies = std::ranges::count_if(history_->lines, [](const Line& line) {
      return std::holds_alternative<ModelReplied>(line);
    });
    if (is_nameless_ && replies < unguessable_replies) {
      return {};
    }
    const auto follows = [](const Log&, const ChatMatch& match) {
      return match.kind == ChatMatch::Kind::continued && match.has_reply;
    };
    const auto repeats = [](const Log& log, const ChatMatch& match) {
      return match.kind == ChatMatch::Kind::same && is_sequel(log, match.exchange);
    };
    // Many of a user's chats end alike, as with "Yes." and "Done."
    const auto follows_trimmed = [&](const Log& log, const ChatMatch& match) {
      return follows(log, match) && (names_session_ || has_had_messages(log, *history_));
    };
    std::string id = only_one(history_->answered.history, follows);
    if (id.empty() && replies > 0) {
      id = only_one(history_->exchange.history, repeats);
    }
    return !id.empty() || is_nameless_ ? id : only_one(history_->answered.newest, follows_trimmed);
  }

 private:
  using Fits = std::function<bool(const Log&, const ChatMatch&)>;

  static constexpr int unguessable_replies = 10;
  static constexpr std::size_t most_candidates = 16;

  [[nodiscard]] std::string mark(const std::string& hash) const {
    return digest(scope_ + hash).substr(0, 24);
  }

  // Of two sessions that fit, either may be another chat. One that has moved is found for want of
  // any other, so that the request is refused: a new session would do its work a second time.
  [[nodiscard]] std::string only_one(const std::string& hash, const Fits& fits) const {
    Store& store = *who_->storage.store;
    std::vector<std::string> ids;
    if (!hash.empty()) {
      ids = sessions_marked(store, mark(hash), most_candidates + 1);
    }
    if (ids.size() > most_candidates) {
      return {};
    }
    std::vector<std::string> here;
    std::vector<std::string> moved;
    for (const std::string& id : ids) {
      static_cast<void>(damage_in([&] {
        const std::optional<Log> log = open_log(store, id);
        const Session session = log ? load_state(*log) : Session();
        if (log && session.work.user == user_ && is_trusted(session) &&
            who_->served->of(session) != nullptr) {
          const std::optional<ChatMatch> match = match_latest(*log, session, *history_);
          if (match && fits(*log, *match)) {
            (session.lifecycle.moved ? moved : here).push_back(id);
          }
        }
      }));
    }
    if (here.empty()) {
      return moved.empty() ? "" : moved.front();
    }
    return here.size() == 1 ? here.front() : "";
  }

  const Requester* who_;
  const ChatHistory* history_;
  std::string user_;
  bool names_session_ = false;
  bool is_nameless_ = false;
  std::string scope_;
};

// Of the branches of a named chat, only the marks find one whose start the client has trimmed.
std::string branch_in_use(Store& store, const std::string& root, const ChatHistory& history,
                          const MarkFinder& finder) {
  // A result goes to the branch that waits for it, whatever has become of the history before it.
  if (const auto* result = line_at<CallFinished>(history, after_last_reply(history))) {
    return branch_that_made(store, root, result->call);
  }
  if (store.sessions(branch_prefix(root)).empty()) {
    return {};
  }
  std::string id = finder.repeated(0);
  id = id.empty() ? finder.continued() : id;
  return id.starts_with(branch_prefix(root)) ? id : "";
}

ChatTarget unnamed_session(const Requester& who, const ChatSender& sender,
                           const ChatHistory& history, const MarkFinder& finder) {
  const std::string user = user_in(history.settings.variables);
  const std::string start =
      digest(history.settings.agent + history.exchange.request + history.hashes.back())
          .substr(0, hash_length);
  ChatTarget target{.id = id_at(start, wall_clock()) + random_name(3)};
  std::string earlier;
  if (who.key.empty() && sender.is_retry) {
    earlier = latest_begun(*who.storage.store, user, start, target.id.size());
    earlier = earlier.empty() ? finder.repeated(wall_clock() - longest_retry) : earlier;
  }
  if (!who.key.empty()) {
    target.id = who.key.substr(0, 20);
  } else if (!earlier.empty()) {
    // Without a user it may be a stranger's, who happens to have sent the same words.
    (user.empty() ? target.resembles : target.id) = earlier;
  } else if (std::string continued = finder.continued(); !continued.empty()) {
    target.id = std::move(continued);
  }
  target.nonce = target.id + '_' + random_name(secret_length);
  return target;
}

}  // namespace

ChatTarget choose_session(const Requester& who, const ChatSender& sender,
                          const ChatHistory& history) {
  // It goes by the agent's name, as servers that share a store may have its file at other paths.
  static_cast<void>(agent_file_of(who, history.settings.agent));
  const std::string user = user_in(history.settings.variables);
  if (history.follows) {
    ChatTarget target = bookmarked(who, user, *history.follows, history);
    if (target.id.empty()) {
      throw unknown_bookmark(history.follows->session);
    }
    target.root = root_of_branch(target.id);
    return target;
  }
  const MarkFinder finder(who, sender, history);
  ChatTarget target{.id = sender.session, .root = sender.session};
  if (target.id.empty() && sender.clue) {
    target = bookmarked(who, user, *sender.clue, history);
    target.root = root_of_branch(target.id);
  }
  if (target.id.empty()) {
    target = issuer(who, user, history);
    target.root = target.id;
  }
  if (target.id.empty()) {
    const std::string resembles = target.resembles;
    target = unnamed_session(who, sender, history, finder);
    target.resembles = target.resembles.empty() ? resembles : target.resembles;
    target.root = root_of_branch(target.id);
  } else if (std::string branch = branch_in_use(*who.storage.store, target.root, history, finder);
             !branch.empty()) {
    target.id = std::move(branch);
  }
  target.marks = finder.marks();
  return target;
}

// An edit at the very start shares no events with the session, but is a branch of it too.
ChatTarget branch_of(const ChatTarget& target, const std::string& parting) {
  const std::string& root = target.root;
  const std::string name = digest(target.id + parting).substr(0, branch_hash_length);
  const bool fits_in_call = root.size() <= longest_root_in_call && is_plain_name(root) &&
                            root.find('_') == std::string::npos;
  return {.id = branch_prefix(root) + name,
          .nonce = (fits_in_call ? root : "") + '_' + name.substr(0, tag_length) +
                   random_name(secret_length - 2),
          .resembles = target.id,
          .root = root,
          .marks = target.marks};
}

}  // namespace perdure
