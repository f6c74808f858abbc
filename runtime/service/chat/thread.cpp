#include "runtime/service/chat/thread.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/catalog.hpp"
#include "runtime/service/types/access.hpp"
#include "support/error_codes.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct HeardMessage {
  ThreadPlace place;
  std::string text;
};

// In order, and with those that are still queued.
std::vector<HeardMessage> heard_messages(const Log& log, const Session& session) {
  std::vector<HeardMessage> heard;
  const auto note = [&](const Entry& entry, std::size_t) {
    if (const auto& said = std::get<MessageAdded>(entry.event); said.speaker == Speaker::user) {
      heard.push_back(
          {{id_of_message(log.id, entry.seq, said.metadata), entry.seq - 1}, said.text});
    }
    return true;
  };
  scan(log, {1, log.head.seq}, note, {MessageAdded::type});
  for (const QueuedItem& item : session.conversation.queue) {
    if (std::string id = id_from_client(item.message.metadata); !id.empty()) {
      heard.push_back({{std::move(id), log.head.seq, true}, item.message.text});
    }
  }
  return heard;
}

// Most requests bring only new messages, and then the log need not be read.
bool are_surely_new(const Log& log, const Session& session,
                    std::span<const ThreadMessage> messages) {
  const auto may_be_known = [&](const ThreadMessage& message) {
    return message.id.starts_with(log.id + '-') || may_have_message(*log.store, log.id, message.id);
  };
  return session.provenance.parent.empty() && session.conversation.queue.empty() &&
         std::ranges::none_of(messages, may_be_known);
}

const HeardMessage* find_heard(const std::vector<HeardMessage>& heard, const std::string& id) {
  const auto found = std::ranges::find_if(
      heard, [&](const HeardMessage& each) { return each.place.message == id; });
  return found != heard.end() ? &*found : nullptr;
}

UserMessage as_one_message(std::span<const ThreadMessage> messages) {
  UserMessage joined;
  for (const ThreadMessage& each : messages) {
    joined.message += (joined.message.empty() ? "" : "\n\n") + each.text;
    joined.images.insert(joined.images.end(), each.images.begin(), each.images.end());
  }
  if (trim(joined.message).empty()) {
    throw bad_input("the message has no text");
  }
  joined.metadata = Json::Object{{client_id_field, messages.back().id}};
  return joined;
}

// Two servers may be given the same message at once.
Requester keyed_by_message(Requester who, const ThreadRequest& request) {
  who.key = key_of_user(request.session + '\n' + request.messages.back().id, who.user);
  return who;
}

void require_thread_agent(const std::string& id, const Session& session, const std::string& agent) {
  if (session.config.agent.name != agent) {
    throw bad_input(fmt::format("session {} exists, with another agent", id),
                    ErrorCode::another_task, {{"session", id}});
  }
}

// The session was deleted, or the history is from elsewhere. To send the message would do its work
// once more.
void refuse_foreign_reply(const ThreadRequest& request) {
  if (request.has_reply) {
    throw bad_input(
        fmt::format("session {} has not had the message that is replied to here", request.session));
  }
}

void refuse_while_asking(const Requester& who, const std::string& id) {
  for (const update::DecisionNeeded& needed : decisions_needed(view_session(who, {id}))) {
    if (needed.kind != DecisionKind::doubt) {
      throw bad_input(fmt::format(
          "the message was not sent, as the call of {} first needs {}", needed.tool,
          needed.kind == DecisionKind::question ? "an answer" : "to be approved or denied"));
    }
  }
}

void refuse_edit(const Requester& who, const Session& session, const ThreadMessage& message,
                 const HeardMessage& heard) {
  const Input input = input_of(who, "", {}, {message.text});
  const std::string text = without_secrets(input, session.config.agent).message;
  // It may have been joined to messages before it.
  if (!text.empty() && heard.text != text && !heard.text.ends_with("\n\n" + text)) {
    throw bad_input("a message cannot be edited, as it has been acted on; send a new one");
  }
}

ThreadTurn start_thread(const Requester& who, const ThreadRequest& request) {
  refuse_foreign_reply(request);
  const Settings settings{request.agent, request.variables};
  const StartRequest start{settings, as_one_message(request.messages), request.session};
  Accepted accepted = start_session(keyed_by_message(who, request), start);
  return {std::move(accepted), {request.messages.back().id}};
}

ThreadTurn reply_in_thread(const Requester& who, const ThreadRequest& request, const Log& log,
                           const Session& session) {
  const std::vector<HeardMessage> heard = are_surely_new(log, session, request.messages)
                                              ? std::vector<HeardMessage>()
                                              : heard_messages(log, session);
  const ThreadMessage& latest = request.messages.back();
  ResumeRequest resume{.session = log.id};
  if (const HeardMessage* known = find_heard(heard, latest.id)) {
    if (!request.has_reply) {
      refuse_edit(who, session, latest, *known);
    }
    const bool has_failed =
        status_of(session) == Status::failed || session.lifecycle.run_state.limit != Limit::none;
    return {request.retries && has_failed ? resume_session(who, resume) : Accepted{log.id},
            known->place};
  }
  refuse_foreign_reply(request);
  refuse_while_asking(who, log.id);
  auto first_new = request.messages.end();
  while (first_new != request.messages.begin() &&
         find_heard(heard, std::prev(first_new)->id) == nullptr) {
    --first_new;
  }
  static_cast<UserMessage&>(resume) = as_one_message({first_new, request.messages.end()});
  const ThreadPlace place{latest.id, log.head.seq, true};
  return {resume_session(keyed_by_message(who, request), resume), place};
}

}  // namespace

std::optional<ThreadTurn> continue_thread(const Requester& who, const ThreadRequest& request) {
  static_cast<void>(agent_file_of(who, request.agent));
  check_new_id(request.session);
  const std::optional<Log> log = open_log(*who.storage.store, request.session);
  if (!log) {
    return request.messages.empty() ? std::nullopt : std::optional(start_thread(who, request));
  }
  const Session session = current_state(*log);
  require_thread_agent(log->id, session, request.agent);
  check_user_of(who, log->id, session, request.variables);
  for (Verdict verdict : request.verdicts) {
    verdict.session = log->id;
    respond(who, verdict);
  }
  if (request.messages.empty()) {
    return ThreadTurn{{log->id}};
  }
  return reply_in_thread(who, request, *log, session);
}

std::optional<ThreadPlace> latest_reply(const Requester& who, const std::string& agent,
                                        const std::string& session) {
  static_cast<void>(agent_file_of(who, agent));
  check_new_id(session);
  const std::optional<Log> log = open_log(*who.storage.store, session);
  if (!log || is_anothers(who, session)) {
    return std::nullopt;
  }
  const Session state = current_state(*log);
  require_thread_agent(session, state, agent);
  const std::vector<HeardMessage> heard = heard_messages(*log, state);
  return heard.empty() ? std::nullopt : std::optional(heard.back().place);
}

std::string id_at(const std::string& session, Seq seq) {
  return fmt::format("{}-{}", session, seq);
}

std::string id_of_message(const std::string& session, Seq seq, const std::string& metadata) {
  const std::string given = id_from_client(metadata);
  return given.empty() ? id_at(session, seq) : given;
}

}  // namespace perdure
