#include "runtime/service/views/explaining.hpp"

#include <fmt/core.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/context/tally.hpp"
#include "runtime/host/awaiting.hpp"
#include "runtime/models/model.hpp"
#include "runtime/service/views/report_parts.hpp"
#include "runtime/service/views/request_account.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

Entry find_request(const Log& log, std::optional<int> turn) {
  // The latest request is of the turn after the last reply, if it has no reply yet.
  std::optional<Entry> asked =
      find_in_turn(log, turn.value_or(log.summary.turn + 1), ModelAsked::type);
  if (!asked && !turn) {
    asked = find_in_turn(log, log.summary.turn, ModelAsked::type);
  }
  if (!asked) {
    throw bad_input(fmt::format("session {} made no request{}; it is at turn {}", log.id,
                                turn ? fmt::format(" in turn {}", *turn) : "", log.summary.turn));
  }
  return *asked;
}

Session session_at(const Log& log, const Entry& request) {
  if (std::get<ModelAsked>(request.event).request_hash.empty()) {
    throw bad_input(
        fmt::format("turn {} came in a transcript, so no request was made for it", request.turn));
  }
  Session session = load_state(log, request.seq, request.turn - 1);
  load_messages(log, session);
  if (digest(*request_body(build_prompt(session))) !=
      std::get<ModelAsked>(request.event).request_hash) {
    throw Error(
        Error::Kind::damaged,
        fmt::format("the request of turn {} does not rebuild to its recorded hash", request.turn));
  }
  return session;
}

void remove_turns(Session& session, const std::vector<Span>& numbers) {
  const std::vector<Turn> turns = tally_of(session).turns;
  std::vector<Span> events;
  for (const Span range : numbers) {
    const std::size_t found = events.size();
    for (const Turn& turn : turns) {
      if (contains(range, turn.number)) {
        events.push_back(turn.span);
      }
    }
    if (events.size() == found) {
      throw bad_input(fmt::format(
          "the request does not hold turn {} word for word; `explain` lists the ones it does",
          range.first));
    }
  }
  std::erase_if(session.context.window.messages, [&](const Message& message) {
    return contains(events, message.seq) && !always_stays(session, message.seq);
  });
}

Json reply_report(const ModelReplied& reply, const Secrets& secrets) {
  Json::Array calls;
  for (const ProposedCall& call : reply.calls) {
    calls.emplace_back(Json::Object{
        {"tool", call.tool}, {"arguments", arguments_report(redact(secrets, call.arguments))}});
  }
  return Json::Object{{"text", redact(secrets, reply.text)}, {"calls", std::move(calls)}};
}

ModelReplied ask_model(const Session& session, int turn, const Secrets& secrets) {
  EventLoop loop;
  HttpClient http(loop);
  const auto model =
      connect_model(session.config.agent, session.config.agent.model.value(), secrets, loop, http);
  auto outcome = await<ModelOutcome>(loop, [&](const auto& done) {
    return model->ask({turn, request_body(build_prompt(session))}, {[](std::string_view) {}, done});
  });
  if (const auto* failure = std::get_if<ModelFailure>(&outcome)) {
    throw Error(Error::Kind::failed, failure->message);
  }
  return std::get<ModelReplied>(std::move(outcome));
}

}  // namespace

Explanation explain_request(const Log& log, std::optional<int> turn,
                            const std::vector<Span>& without) {
  const Entry entry = find_request(log, turn);
  Session session = session_at(log, entry);
  Json account = account_report(log, entry, session);
  remove_turns(session, without);
  std::string request = *request_body(build_prompt(session));
  account.set("bytes", request.size());
  return {std::move(request), std::move(account)};
}

Json ask_again(const Log& log, std::optional<int> turn, const std::vector<Span>& without) {
  const Entry entry = find_request(log, turn);
  Session session = session_at(log, entry);
  const ModelSettings& settings = session.config.agent.model.value();
  // The server that this turn used may have come in a bundle, and have been replaced since.
  const Session now = load_state(log);
  if (!is_trusted(now) ||
      (now.provenance.imported_at > entry.seq && now.config.agent.model != settings)) {
    throw bad_input(
        "that request names a server from a bundle that was not trusted, so it is not sent");
  }
  if (settings.provider == Provider::replay) {
    throw bad_input("that turn was replayed from a recording, so there is no model to ask");
  }
  remove_turns(session, without);

  const Secrets secrets = secrets_of(session.config.agent);
  const ModelReplied reply = ask_model(session, entry.turn, secrets);
  const std::optional<Entry> then = find_in_turn(log, entry.turn, ModelReplied::type);
  return Json::Object{
      {"turn", entry.turn},
      {"then", then ? reply_report(std::get<ModelReplied>(then->event), secrets) : Json()},
      {"now", reply_report(reply, secrets)}};
}

}  // namespace perdure
