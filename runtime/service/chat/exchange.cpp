#include "runtime/service/chat/exchange.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <span>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/service/chat/client_tools.hpp"
#include "runtime/service/chat/match.hpp"
#include "runtime/service/transfer/transfers.hpp"
#include "runtime/service/types/access.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/transcript_import.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int max_forks_deep = 100;
constexpr int max_release_waits = 40;
constexpr std::chrono::milliseconds release_wait{25};

Error overtaken(const std::string& id) {
  return {Error::Kind::owned,
          fmt::format("session {} has gone on with another request", id),
          ErrorCode::session_busy,
          {{"session", id}}};
}

bool is_clients(const Session& session, const Call& call) {
  const Tool* tool = find_tool(session.config.agent, call.tool);
  return tool != nullptr && tool->from_caller && tool->kind == ToolKind::question;
}

// A client's call that has no result yet, whether it waits for one or was denied or cancelled.
bool lacks_result(const Session& session, const Call& call) {
  return is_clients(session, call) && !call.settled_result &&
         (awaits_answer(call) || call.may_have_happened);
}

// The results at the end of the history that the session lacks. A result is known by its call's id.
std::vector<CallFinished> new_results(const Session& session, const ChatHistory& history) {
  std::vector<CallFinished> results;
  for (const Line& line : std::span(history.lines).subspan(after_last_reply(history))) {
    const auto* result = std::get_if<CallFinished>(&line);
    const Call* open = result != nullptr ? find_call(session, result->call) : nullptr;
    const Call* doubt = result != nullptr ? find_in_doubt(session, result->call) : nullptr;
    if ((open != nullptr && lacks_result(session, *open)) ||
        (doubt != nullptr && is_clients(session, *doubt))) {
      results.push_back(*result);
    }
  }
  return results;
}

void record_result(Journal& journal, const Call& call, Outcome outcome, std::string output) {
  for (Event& event : finish(journal.session(), call, outcome, std::move(output))) {
    record_checked(journal, std::move(event));
  }
}

// What a request adds to a session.
struct News {
  std::vector<CallFinished> results;
  std::span<const Line> lines;
  const Call* question = nullptr;  // The first of the lines answers it.
  Exchanged exchange;              // What records it.
  bool all_given = false;          // Format 1 did not record which calls a client was given.
};

bool is_given(const Session& session, const Call& call, const News& news) {
  return awaits_client(session, call) && (call.may_have_happened || news.all_given);
}

// A call that the client was given may have run. One that it never got is handed out yet, unless
// the conversation has moved on.
void close_unanswered(Journal& journal, const std::string& sender, const ChatHistory& history,
                      const News& news) {
  const Session& session = journal.session();
  const auto* last = line_at<ModelReplied>(history, after_last_reply(history) - 1);
  for (const Call& call : std::vector(session.calls.open)) {
    if (is_elicited(call) && !news.lines.empty()) {
      record_checked(journal,
                     Denied{call.id, "The conversation went on without an answer.", {}, sender});
    }
    if (!awaits_answer(call) || is_elicited(call)) {
      continue;
    }
    if (last != nullptr && std::ranges::count(last->calls, call.id, &ProposedCall::model_id) > 0) {
      throw bad_input(fmt::format("the tool call {} has no message with its result", call.id));
    }
    if (is_given(session, call, news)) {
      record_result(journal, call, Outcome::unknown,
                    fmt::format("{} this call may or may not have taken effect. Do not assume "
                                "either.\nThe client was given it, and sent no result.",
                                unknown_outcome));
    } else if (!news.lines.empty()) {
      record_result(journal, call, Outcome::not_run,
                    std::string(not_run_outcome) + "this call never reached the user.");
    }
  }
}

void record_news(Journal& journal, const Requester& who, const ChatHistory& history, News news) {
  const std::string sender = name_of(who);
  const Session& session = journal.session();
  const Secrets secrets = secrets_of(session.config.agent);
  for (const CallFinished& result : news.results) {
    if (const Call* call = find_call(session, result.call)) {
      record_result(journal, *call, result.outcome, redact(secrets, result.output));
    } else if (result.outcome == Outcome::succeeded) {
      require_approver(who);
      record_checked(journal,
                     Settled{result.call, true, redact(secrets, result.output), {}, sender});
    }
  }
  const auto* first = news.lines.empty() ? nullptr : std::get_if<MessageAdded>(&news.lines.front());
  if (news.question != nullptr && first != nullptr && first->images.empty()) {
    record_checked(journal, Answered{news.question->id, redact(secrets, first->text), {}, sender});
    news.lines = news.lines.subspan(1);
  }
  close_unanswered(journal, sender, history, news);
  if (std::ranges::any_of(news.lines, [](const Line& line) {
        return std::holds_alternative<ModelReplied>(line);
      })) {
    record_history(journal, {.lines = {news.lines.begin(), news.lines.end()}});
    return;
  }
  for (const Line& line : news.lines) {
    if (const auto* added = std::get_if<MessageAdded>(&line)) {
      record_input(journal, {.message = trim(added->text).empty() ? "(no text)" : added->text,
                             .images = added->images});
    }
  }
}

ChatExchange record_exchange(Accepted accepted, Exchanged exchange) {
  Journal journal = journal_of(std::move(accepted));
  exchange.echo = redact(secrets_of(journal.session().config.agent), exchange.echo);
  record_checked(journal, std::move(exchange));
  const Seq seq = journal.session().seq;
  return {{journal.id(), std::move(journal)}, seq};
}

ChatExchange carry_on(const Requester& who, const std::string& id, const Session& session,
                      const ChatHistory& history, const News& news) {
  ResumeRequest request{history.settings, {}, id};
  request.agent.clear();  // It is the served one, and an edit of its file may have to wait.
  request.has_sequel = true;
  // Clients often send a tool's result without offering the tool again.
  std::vector<Tool>& offered = request.caller.value().tools;
  for (const std::vector<Call>* calls : {&session.calls.open, &session.calls.in_doubt}) {
    for (const Call& call : *calls) {
      if (is_clients(session, call) && std::ranges::count(offered, call.tool, &Tool::name) == 0) {
        offered.push_back(*find_tool(session.config.agent, call.tool));
      }
    }
  }
  Journal journal = journal_of(resume_session(who, request));
  if (journal.session().conversation.exchanged_at != session.conversation.exchanged_at) {
    throw overtaken(id);
  }
  record_news(journal, who, history, news);
  return record_exchange({id, std::move(journal)}, news.exchange);
}

// Nothing if the history is an edit of the session's.
std::optional<ChatExchange> submit_to(const Requester& who, const Log& log, const Session& session,
                                      const ChatHistory& history, const ChatMatch& match,
                                      const Exchanged& exchange) {
  const std::span<const Line> lines = history.lines;
  const Seq latest = session.conversation.exchanged_at;
  News news{
      .results = new_results(session, history),
      .exchange = exchange,
      .all_given = latest > 0 && std::get<Exchanged>(entry_at(log, latest).event).earlier.empty()};
  if (!news.results.empty()) {
    news.lines = lines.subspan(next_in_dialogue(history, after_last_reply(history)));
    return carry_on(who, log.id, session, history, news);
  }
  if (match.kind == ChatMatch::Kind::edited) {
    return std::nullopt;
  }
  const ChatOutcome& outcome = match.outcome;
  const auto is_lost = [&](const Call& call) { return is_given(session, call, news); };
  if (match.kind == ChatMatch::Kind::continued ||
      (outcome.kind != ChatOutcome::Kind::answer &&
       std::ranges::any_of(session.calls.open, is_lost))) {
    news.lines = lines.subspan(match.heard);
    if (match.has_reply && outcome.kind == ChatOutcome::Kind::question) {
      news.question = &outcome.calls.front();
    }
    return carry_on(who, log.id, session, history, news);
  }
  // A retry takes up a session that failed or was approved meanwhile. A limit needs a person.
  const bool goes_on = outcome.kind == ChatOutcome::Kind::nothing &&
                       session.lifecycle.run_state.limit == Limit::none;
  return ChatExchange{goes_on ? resume_session(who, {.session = log.id}) : Accepted{log.id},
                      match.exchange.seq, outcome.kind == ChatOutcome::Kind::answer};
}

// A request that brings no line lets the session go on from the stop of the round that it follows.
ChatExchange go_on_after_round(const Requester& who, const Log& log, const Session& session,
                               const ChatHistory& history) {
  const Round round = read_round(log, history.follows->seq);
  if (round.state == Round::State::open) {
    throw overtaken(log.id);
  }
  if (round.pending.empty() && history.verdicts.empty() &&
      (round.outcome.kind != ChatOutcome::Kind::nothing ||
       round.state >= Round::State::cancelled)) {
    throw bad_input("the request adds nothing to that response");
  }
  const auto is_lost = [&](const Call& call) { return is_given(session, call, {}); };
  if (std::ranges::any_of(session.calls.open, is_lost) &&
      read_round(log, round.read_to).outcome.kind == ChatOutcome::Kind::calls) {
    // A later history goes on from the same dialogue as before.
    return carry_on(who, log.id, session, history, {.exchange = round.exchange});
  }
  const Stopped& stop = session.lifecycle.run_state;
  const bool goes_on = session.conversation.exchanged_at < round.read_to &&
                       stop.limit == Limit::none && stop.status != Status::done;
  return {goes_on ? resume_session(who, {.session = log.id}) : Accepted{log.id}, round.read_to};
}

void require_own_results(const Session& session, const ChatHistory& history) {
  for (const Line& line : history.lines) {
    const auto* result = std::get_if<CallFinished>(&line);
    if (result == nullptr) {
      return;
    }
    if (!is_own_call(session.provenance, result->call)) {
      throw bad_input(fmt::format("there is a result for '{}', which is no call of that response",
                                  brief(result->call, 80)));
    }
  }
}

void require_chat_of(const Requester& who, const std::string& id, const Session& session,
                     const Settings& settings) {
  if (session.work.user != user_in(settings.variables)) {
    throw taken_id(id);
  }
  const ServedAgent* agent = who.served->of(session);
  refuse_if_moved(session, id);
  if (!is_trusted(session) || agent == nullptr || agent->name != settings.agent) {
    throw bad_input(fmt::format("session {} does not belong to that agent", id));
  }
  if (!who.served->has_program_for(session)) {
    throw bad_input("the tools of that session are functions in a program");
  }
}

void hand_out(const OpenStore& storage, const std::string& id, const std::vector<Call>& calls) {
  Ownership owner = storage.store->own(id);
  const Log log = find_session(storage, id);
  Journal journal(*storage.store, std::move(owner), load_state(log));
  take_in_inbox(journal);
  const Session& session = journal.session();
  Exchanged exchange = std::get<Exchanged>(entry_at(log, session.conversation.exchanged_at).event);
  exchange.given.clear();
  for (const Call& call : calls) {
    const Call* now = find_call(session, call.id);
    if (now == nullptr || !awaits_answer(*now) || now->may_have_happened) {
      throw overtaken(id);
    }
    exchange.given.push_back(call.id);
  }
  record_checked(journal, std::move(exchange));
  journal.commit();
}

ChatExchange submit_lines(const Requester& who, ChatTarget target, const ChatHistory& history) {
  Store& store = *who.storage.store;
  Exchanged exchange = history.exchange;
  exchange.marks = target.marks;
  for (int depth = 0; depth < max_forks_deep; ++depth) {
    const std::optional<Log> log = open_log(store, target.id);
    if (!log && history.follows) {
      throw unknown_bookmark(target.id);
    }
    if (!log) {
      const StartRequest request{history.settings, {},
                                 target.id,        Transcript{.lines = history.lines},
                                 target.resembles, target.nonce};
      Accepted started = start_session(who, request);
      if (!started.created) {
        throw overtaken(target.id);
      }
      return record_exchange(std::move(started), exchange);
    }
    const Session session = current_state(*log);
    require_chat_of(who, log->id, session, history.settings);
    if (history.lines.empty()) {
      return go_on_after_round(who, *log, session, history);
    }
    require_own_results(session, history);
    const ChatMatch match = match_history(*log, session, history);
    if (auto chat = submit_to(who, *log, session, history, match, exchange)) {
      return std::move(*chat);
    }
    if (history.follows && match.outcome.kind != ChatOutcome::Kind::answer) {
      throw bad_input(
          "another request has followed that response, and only an answer can be followed twice");
    }
    const std::string& parting = history.hashes[std::min(match.heard + 1, history.lines.size())];
    target = branch_of(target, parting);
    if (match.exchange.seq > 0 && !store.head(target.id)) {
      fork_session(
          who,
          {.session = log->id, .turn = match.outcome.turn, .id = target.id, .nonce = target.nonce});
    }
  }
  throw bad_input("that history has been edited too often in one place; name another session");
}

// A client sees a stop as soon as it is stored. Its next request may find the session still held,
// by the server that ran it or by a worker that looks at it, with nothing left to do.
ChatExchange submit_once_released(const Requester& who, const ChatTarget& target,
                                  const ChatHistory& history) {
  for (int waits = 0;; ++waits) {
    try {
      return submit_lines(who, target, history);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::owned || waits == max_release_waits) {
        throw;
      }
      const std::optional<Log> log = open_log(*who.storage.store, target.id);
      if (!log || load_state(*log).lifecycle.run_state.status == Status::running) {
        throw;
      }
    }
    std::this_thread::sleep_for(release_wait);
  }
}

}  // namespace

// The verdicts come last, when the session is held here. A worker would otherwise take it for them,
// and the rest of the request would find it busy.
ChatExchange submit(Requester who, const ChatTarget& target, const ChatHistory& history) {
  who.key.clear();  // It has chosen the session. A repeat is known by its content.
  ChatExchange chat = submit_once_released(who, target, history);
  for (const ChatVerdict& verdict : history.verdicts) {
    if (!open_bookmark(*who.storage.store, verdict.round, user_in(history.settings.variables))) {
      throw unknown_bookmark(verdict.round.session);
    }
    if (verdict.yes) {
      respond(who, {verdict.round.session, verdict.decision, *verdict.yes, verdict.text});
    }
  }
  return chat;
}

ChatExchange with_current_round(const Requester& who, ChatExchange chat) {
  const std::optional<Log> log = open_log(*who.storage.store, chat.accepted.id);
  if (!log || log->head.seq < chat.seq) {
    return chat;
  }
  const Round round = current_round(*log, chat.seq);
  const bool tries_again = round.state == Round::State::failed && chat.accepted.journal;
  chat.seq = tries_again ? round.read_to : round.start.seq;
  chat.is_answered = round.state != Round::State::open && !tries_again;
  if (chat.is_answered) {
    chat.accepted.journal.reset();
  }
  return chat;
}

void hand_out_calls(const Requester& who, const Round& round, bool is_rereading) {
  const std::string& id = round.start.session;
  std::vector<Call> calls = round.outcome.calls;
  if (is_rereading) {
    const Session session = current_state(find_session(who.storage, id));
    std::erase_if(calls, [&](const Call& call) {
      const Call* now = find_call(session, call.id);
      return now == nullptr || !awaits_answer(*now) || now->may_have_happened;
    });
  }
  if (!calls.empty()) {
    hand_out(who.storage, id, calls);
  }
}

ChatOutcome collect(const Requester& who, const std::string& id, Seq exchange,
                    const std::string& sent) {
  const Log log = find_session(who.storage, id);
  ChatOutcome outcome = outcome_of(log, entry_at(log, exchange));
  // What came before a question was what the model said beside its call.
  if (outcome.kind != ChatOutcome::Kind::nothing && outcome.kind != ChatOutcome::Kind::question &&
      !outcome.text.starts_with(sent)) {
    throw Error(Error::Kind::failed,
                "the model's reply broke off, and it began again; send the same request for the "
                "whole of it");
  }
  if (outcome.kind == ChatOutcome::Kind::calls) {
    hand_out(who.storage, id, outcome.calls);
  }
  return outcome;
}

// A session that was only interrupted is taken up by the next worker, and makes its calls then.
bool is_safe_to_repeat(const Session& session) {
  return status_of(session) == Status::failed &&
         session.lifecycle.run_state.cause != StopCause::refused &&
         session.usage.counters.calls == 0 && session.provenance.origin.family.empty();
}

}  // namespace perdure
