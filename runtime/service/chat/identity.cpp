#include "runtime/service/chat/identity.hpp"

#include <optional>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/reader.hpp"
#include "runtime/service/chat/outcome.hpp"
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

}  // namespace

ChatTarget choose_session(const Requester& who, const ChatSender& sender,
                          const ChatHistory& history) {
  Store& store = *who.storage.store;
  // It goes by the agent's name, as servers that share a store may have its file at other paths.
  const std::string& agent = history.settings.agent;
  static_cast<void>(agent_file_of(who, agent));
  const std::string user = user_in(history.settings.variables);
  ChatTarget target =
      sender.session.empty() ? issuer(who, user, history) : ChatTarget{sender.session};
  target.root = target.id;
  if (!target.id.empty()) {
    // A result goes to the branch that waits for it, whatever has become of the history before it.
    const std::size_t results = after_last_reply(history);
    const auto* result = line_at<CallFinished>(history, results);
    const std::string branch =
        result != nullptr ? branch_that_made(store, target.root, result->call) : "";
    target.id = branch.empty() ? target.id : branch;
    return target;
  }
  const std::string start =
      digest(agent + history.exchange.request + history.hashes.back()).substr(0, hash_length);
  target.id = id_at(start, wall_clock()) + random_name(3);
  if (!who.key.empty()) {
    target.id = who.key.substr(0, 20);
  } else if (sender.is_retry) {
    // Without a user it may be a stranger's, who happens to have sent the same words.
    const std::string earlier = latest_begun(store, user, start, target.id.size());
    if (!earlier.empty()) {
      (user.empty() ? target.resembles : target.id) = earlier;
    }
  }
  target.root = target.id;
  target.nonce = target.id + '_' + random_name(secret_length);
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
          .root = root};
}

}  // namespace perdure
