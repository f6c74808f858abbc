#include "runtime/service/chat/identity.hpp"

#include <optional>
#include <utility>

#include <fmt/core.h>

#include "checkpoints/reader.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr Milliseconds longest_retry = 1'800'000;

// The calls of a session without a name have ids of the form SESSION_SECRET-N. With these lengths
// they stay within the 40 characters that OpenAI takes, should a client pass one on.
constexpr std::size_t hash_length = 10;
constexpr std::size_t secret_length = 10;

bool is_chat_of(const Session& session, const ChatSender& sender) {
  const Variable* user = find_variable(session.work.variables, "user");
  return sender.user.empty() || (user != nullptr && user->value == serialize(sender.user));
}

// The session that handed out one of the calls in the history, or empty.
std::string issuer(const Requester& who, const ChatSender& sender, const ChatHistory& history) {
  Store& store = *who.storage.store;
  std::string tried;
  for (const Line& line : history.lines) {
    const auto* reply = std::get_if<ModelReplied>(&line);
    const std::string call =
        reply == nullptr || reply->calls.empty() ? "" : reply->calls[0].model_id;
    const std::string id = call.substr(0, call.find('_'));
    if (id == call || !is_plain_name(id) || std::exchange(tried, id) == id) {
      continue;
    }
    if (const std::optional<Log> log = open_log(store, id)) {
      const Session session = load_state(*log);
      const ServedAgent* agent = who.served->of(session);
      if (is_own_call(session.provenance, call) && is_chat_of(session, sender) &&
          agent != nullptr && agent->name == history.settings.agent) {
        return id;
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
std::string latest_begun(Store& store, const ChatSender& sender, const std::string& start,
                         std::size_t length) {
  const std::vector<std::string> begun = store.sessions(start);
  if (begun.empty() || begun.back() < id_at(start, wall_clock() - longest_retry)) {
    return {};
  }
  const std::optional<Log> log = open_log(store, begun.back().substr(0, length));  // Not its forks.
  return log && is_chat_of(load_state(*log), sender) ? log->id : "";
}

}  // namespace

ChatTarget choose_session(const Requester& who, const ChatSender& sender,
                          const ChatHistory& history) {
  Store& store = *who.storage.store;
  // It goes by the agent's name, as servers that share a store may have its file at other paths.
  const std::string& agent = history.settings.agent;
  static_cast<void>(agent_file_of(who, agent));
  ChatTarget target{sender.session.empty() ? issuer(who, sender, history) : sender.session};
  if (!target.id.empty()) {
    return target;
  }
  const std::string start =
      digest(agent + history.exchange.request + history.hashes.back()).substr(0, hash_length);
  target.id = id_at(start, wall_clock()) + random_name(3);
  if (!who.key.empty()) {
    target.id = (sender.user.empty() ? who.key : digest(who.key + sender.user)).substr(0, 20);
  } else if (sender.is_retry) {
    // Without a user it may be a stranger's, who happens to have sent the same words.
    const std::string earlier = latest_begun(store, sender, start, target.id.size());
    if (sender.user.empty()) {
      target.resembles = earlier;
    } else if (!earlier.empty()) {
      target.id = earlier;
    }
  }
  target.nonce = target.id + '_' + random_name(secret_length);
  return target;
}

}  // namespace perdure
