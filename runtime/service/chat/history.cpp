#include "runtime/service/chat/history.hpp"

#include <algorithm>
#include <span>

#include <fmt/core.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/context/work_context.hpp"
#include "runtime/service/chat/match.hpp"
#include "runtime/service/chat/outcome.hpp"
#include "runtime/service/transfer/transfers.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int max_forks_deep = 100;

// Clients change ids, spacing and empty fields as they send a message back.
Json essence(const Line& line) {
  Json::Array parts = {line.index()};
  if (const auto* added = std::get_if<MessageAdded>(&line)) {
    parts.emplace_back(added->text);
    for (const Image& image : added->images) {
      parts.emplace_back(digest(image.base64));
    }
  } else if (const auto* reply = std::get_if<ModelReplied>(&line)) {
    parts.emplace_back(trim(reply->text));
    for (const ProposedCall& call : reply->calls) {
      parts.emplace_back(call.tool + canonical(arguments_value(call.arguments)));
    }
  } else {
    parts.emplace_back(std::get<CallFinished>(line).output);
  }
  return parts;
}

// Clients often send a tool's result without offering the tool again.
void keep_open_tools(Caller& caller, const Session& session) {
  for (const Call& call : session.calls.open) {
    const Tool* tool = find_tool(session.config.agent, call.tool);
    if (tool != nullptr && tool->from_caller &&
        std::ranges::count(caller.tools, tool->name, &Tool::name) == 0) {
      caller.tools.push_back(*tool);
    }
  }
}

// The client may have carried out a call that was cancelled or denied here meanwhile.
Event event_for(const Session& session, const CallFinished& result) {
  const std::string output = redact(secrets_of(session.config.agent), result.output);
  if (const Call* call = find_call(session, result.call);
      call != nullptr && call->veto == Veto::none) {
    return Answered{result.call, output};
  }
  return Queued{
      {Speaker::runtime,
       data_block("result", "An earlier call of yours did run, whatever you were told.", output)}};
}

// What the client says next is no answer to a question that it never got.
void close_unseen_calls(Journal& journal) {
  const Session& session = journal.session();
  for (const Call& call : std::vector(session.calls.open)) {
    if (awaits_answer(call)) {
      record_checked(journal,
                     Answered{call.id, "Error: not run: this call never reached the user."});
    }
  }
}

Journal resume(const OpenStore& storage, const Fleet& fleet, const Input& input) {
  const Ownership owner = storage.store->own(input.id);
  return fleet.agents().resume(owner, current_state(find_session(storage, input.id)), input);
}

bool post_answer(const OpenStore& storage, const Input& input) {
  const std::optional<AddressedAnswer> answer = answer_in(storage, input);
  if (answer) {
    post_decision(storage, answer->session, answer->event);
  }
  return answer.has_value();
}

Journal with_new_lines(const OpenStore& storage, const Fleet& fleet, const std::string& id,
                       const ChatHistory& history, const ChatMatch& found) {
  std::span<const Line> lines = std::span(history.lines).subspan(found.heard);
  Input input = history.input;
  input.id = id;
  input.agent_file.clear();  // It is the served one, and an edit of it may have to wait.
  if (std::ranges::any_of(
          lines, [](const Line& line) { return std::holds_alternative<ModelReplied>(line); })) {
    input.history = Transcript{.lines = {lines.begin(), lines.end()}};
    return resume(storage, fleet, input);
  }
  keep_open_tools(*input.caller, current_state(find_session(storage, id)));
  input.has_sequel = !lines.empty();
  Journal journal = resume(storage, fleet, input);
  if (found.lacks_reply) {
    close_unseen_calls(journal);
  } else if (const auto* first =
                 lines.empty() ? nullptr : std::get_if<MessageAdded>(&lines.front());
             first != nullptr &&
             post_answer(storage, {.id = id, .message = first->text, .images = first->images})) {
    journal.drain_inbox(wall_clock());
    lines = lines.subspan(1);
  }
  const Session& session = journal.session();
  for (const Line& line : lines) {
    if (const auto* result = std::get_if<CallFinished>(&line)) {
      if (std::ranges::count(found.answers, result->call, &Answered::call) == 0) {
        record_checked(journal, event_for(session, *result));
      }
    } else {
      const auto& added = std::get<MessageAdded>(line);
      record_input(journal, {.message = trim(added.text).empty() ? "(no text)" : added.text,
                             .images = added.images});
    }
  }
  for (const Call& call : session.calls.open) {
    if (awaits_client(session, call)) {
      throw bad_input(fmt::format("the tool call {} has no message with its result", call.id));
    }
  }
  return journal;
}

ChatExchange start(Fleet& fleet, Journal journal, const ChatHistory& history) {
  record_checked(journal, Exchanged{history.lines.size(), history.hashes.back(), history.request});
  ChatExchange chat{journal.id(), journal.session().seq};
  fleet.run(std::move(journal));
  return chat;
}

// A retry is what takes up a session that failed or was approved meanwhile; a limit needs a person.
void retry(const OpenStore& storage, Fleet& fleet, const Log& log, const Session& session,
           Seq exchange) {
  if (!log.store->is_owned(log.id) && exchange == session.conversation.exchanged_at &&
      !outcome_at(log, exchange).complete && session.lifecycle.run_state.limit == Limit::none) {
    fleet.run(resume(storage, fleet, {.id = log.id}));
  }
}

}  // namespace

ChatHistory chat_history(std::vector<Line> lines, Input input) {
  ChatHistory history{std::move(lines), {""}, std::move(input)};
  for (const Line& line : history.lines) {
    history.hashes.push_back(
        digest(history.hashes.back() + serialize(essence(line))).substr(0, 32));
  }
  const Caller& caller = history.input.caller.value();
  Json::Array all = {history.hashes.back(), caller.instructions, caller.answer_schema};
  for (const Tool& tool : caller.tools) {
    all.emplace_back(Json::Array{tool.name, tool.description, tool.parameters});
  }
  for (const Variable& variable : history.input.variables) {
    all.emplace_back(Json::Array{variable.name, variable.value});
  }
  history.request = digest(serialize(all)).substr(0, 32);
  return history;
}

// A fork's id follows from where it parts, so the next request with that history finds it again.
ChatExchange submit(const OpenStore& storage, Fleet& fleet, const std::string& id,
                    const ChatHistory& history) {
  std::string current = id;
  for (int depth = 0; depth < max_forks_deep; ++depth) {
    const std::optional<Log> log = open_log(*storage.store, current);
    if (!log) {
      Input input = history.input;
      input.id = current;
      input.history = Transcript{.lines = history.lines};
      return start(fleet, begin_session(storage, std::move(input)), history);
    }
    const Session session = current_state(*log);
    const ServedAgent* agent = fleet.agents().of(session);
    refuse_if_moved(session, current);
    if (!is_trusted(session) || agent == nullptr || agent->file != history.input.agent_file) {
      throw bad_input(fmt::format("session {} does not belong to that agent", current));
    }
    if (has_functions(session.config.agent)) {
      throw bad_input("the tools of that session are functions in a program");
    }
    const ChatMatch found = match_history(*log, session, history);
    if (found.kind == ChatMatch::Kind::same) {
      retry(storage, fleet, *log, session, found.exchange);
      return {current, found.exchange};
    }
    if (found.kind == ChatMatch::Kind::continued) {
      return start(fleet, with_new_lines(storage, fleet, current, history, found), history);
    }
    const std::string& parting = history.hashes[std::min(found.heard + 1, history.lines.size())];
    const std::string fork = id.substr(0, 110) + "." + digest(current + parting).substr(0, 16);
    if (found.exchange > 0 && !storage.store->head(fork)) {
      fork_session({storage, &fleet.agents()},
                   {.session = current, .turn = found.turn, .id = fork});
    }
    current = fork;
  }
  throw bad_input("that history has been edited too often in one place; name another session");
}

}  // namespace perdure
