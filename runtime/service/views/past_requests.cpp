#include "runtime/service/views/past_requests.hpp"

#include <charconv>

#include <fmt/core.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/context/tally.hpp"
#include "runtime/host/awaiting.hpp"
#include "runtime/models/model.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

Entry find_asked(const Log& log, std::optional<int> turn) {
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

// "3,7-9"
std::vector<Span> turn_ranges(const std::string& text) {
  std::vector<Span> ranges;
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    Span range;
    at = std::from_chars(at, end, range.first).ptr;
    range.last = range.first;
    if (*at == '-') {
      range.last = 0;
      at = std::from_chars(at + 1, end, range.last).ptr;
    }
    if (range.first == 0 || range.last < range.first || (at < end && *at != ',')) {
      throw bad_input("give the turns to leave out as 3, 3-5 or 3,7-9");
    }
    ranges.push_back(range);
  }
  return ranges;
}

std::string body_without_turns(PastRequest past, const AskRequest& request) {
  Session& session = past.session;
  const std::vector<Turn> turns = tally_of(session).turns;
  std::vector<Span> events;
  for (const Span range : turn_ranges(request.without)) {
    const std::size_t found = events.size();
    for (const Turn& turn : turns) {
      if (contains(range, turn.number)) {
        events.push_back(turn.span);
      }
    }
    if (events.size() == found) {
      throw bad_input(fmt::format("the request does not hold turn {} word for word", range.first),
                      ErrorCode::turn_not_held, {{"session", request.session}});
    }
  }
  std::erase_if(session.context.window.messages, [&](const Message& message) {
    return contains(events, message.seq) && !always_stays(session, message.seq);
  });
  return *request_body(build_prompt(session));
}

ReplyView reply_view(const ModelReplied& reply, const Secrets& secrets) {
  ReplyView view{redact(secrets, reply.text)};
  for (const ProposedCall& call : reply.calls) {
    view.calls.push_back({call.tool, arguments_value(redact(secrets, call.arguments))});
  }
  return view;
}

ModelReplied ask_model(const Requester& who, const Agent& agent, const ModelRequest& request) {
  EventLoop loop;
  HttpClient http(loop);
  const auto model = connect_model(agent, agent.model.value(), secrets_of(agent), loop, http);
  Handle timer;
  const std::function<void()> look = [&] {
    who.progress(0, 1);
    timer = loop.after(100, look);
  };
  look();
  auto outcome = await<ModelOutcome>(
      loop, [&](const auto& done) { return model->ask(request, {[](std::string_view) {}, done}); });
  if (const auto* failure = std::get_if<ModelFailure>(&outcome)) {
    throw Error(Error::Kind::failed, failure->message);
  }
  return std::get<ModelReplied>(std::move(outcome));
}

}  // namespace

PastRequest find_request(const Log& log, std::optional<int> turn) {
  const Entry asked = find_asked(log, turn);
  const std::string& hash = std::get<ModelAsked>(asked.event).request_hash;
  if (hash.empty()) {
    throw bad_input(
        fmt::format("turn {} came in a transcript, so no request was made for it", asked.turn));
  }
  PastRequest past{asked, load_state(log, asked.seq, asked.turn - 1)};
  load_messages(log, past.session);
  past.body = *request_body(build_prompt(past.session));
  if (digest(past.body) != hash) {
    throw Error(
        Error::Kind::damaged,
        fmt::format("the request of turn {} does not rebuild to its recorded hash", asked.turn));
  }
  return past;
}

std::string rebuild_request(const Requester& who, const AskRequest& request) {
  return body_without_turns(find_request(find_session(who.storage, request.session), request.turn),
                            request);
}

SecondOpinion ask_again(const Requester& who, const AskRequest& request) {
  const Log log = find_session(who.storage, request.session);
  const PastRequest past = find_request(log, request.turn);
  const Entry& entry = past.asked;
  const Session& session = past.session;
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
  const Secrets secrets = secrets_of(session.config.agent);
  const auto body = std::make_shared<std::string>(body_without_turns(past, request));
  SecondOpinion opinion{entry.turn};
  opinion.now = reply_view(ask_model(who, session.config.agent, {entry.turn, body}), secrets);
  if (const std::optional<Entry> then = find_in_turn(log, entry.turn, ModelReplied::type)) {
    opinion.then = reply_view(std::get<ModelReplied>(then->event), secrets);
  }
  return opinion;
}

}  // namespace perdure
