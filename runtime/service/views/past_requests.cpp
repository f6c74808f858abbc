#include "runtime/service/views/past_requests.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/context/tally.hpp"
#include "runtime/models/model.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/os/event_loop.hpp"
#include "support/text.hpp"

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

std::string body_of_past(const PastRequest& past) {
  Prompt prompt = build_prompt(past.session);
  prompt.version = std::get<ModelAsked>(past.asked.event).version;
  return *request_body(prompt);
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
  return body_of_past(past);
}

ModelReplied ask_model(const Requester& who, const Agent& agent, const ModelRequest& request) {
  EventLoop loop;
  HttpClient http(loop);
  const auto model = connect_model(agent, agent.model.value(), secrets_of(agent), loop, http);
  const Handle reporting = keep_reporting(who, loop);
  auto outcome = await<ModelOutcome>(
      loop, [&](const auto& done) { return model->ask(request, {[](std::string_view) {}, done}); });
  if (const auto* failure = std::get_if<ModelFailure>(&outcome)) {
    throw Error(Error::Kind::failed, failure->message);
  }
  return std::get<ModelReplied>(std::move(outcome));
}

const char* kind_name(const Session& session, const Message& message) {
  if (std::holds_alternative<MessageAdded>(message.body)) {
    return message.seq == session.conversation.first_user_message ? "task" : "message";
  }
  return std::holds_alternative<ModelReplied>(message.body) ? "reply" : "result";
}

std::vector<ShownTurn> shown_turns(const Session& session) {
  std::vector<ShownTurn> turns;
  for (const Turn& turn : tally_of(session).turns) {
    turns.push_back({turn.number, turn.tokens});
    for (const Message& message : turn.messages) {
      turns.back().items.push_back(
          {message.seq, kind_name(session, message), brief(text_of(message), 60)});
    }
  }
  return turns;
}

std::string describe_fold(const Folded& folded) {
  std::vector<std::string> spans;
  for (const Span span : folded.spans) {
    if (span.first <= span.last) {
      spans.push_back(fmt::format("{}-{}", span.first, span.last));
    }
  }
  return fmt::format(
      "{}: {}",
      spans.empty() ? "wrote the work context and knowledge" : "folded refs " + join(spans, ", "),
      folded.reason);
}

// Describes a change to the tools or instructions that the model is given. Empty for other events.
std::string describe_provision(const Event& event) {
  if (const auto* offered = std::get_if<ToolsOffered>(&event)) {
    return offered->offer.tools.empty() ? "offered all tools again"
                                        : "deferred the tools that exceed their budget";
  }
  if (const auto* read = std::get_if<AgentsMdRead>(&event)) {
    return read->text.empty() ? "AGENTS.md is gone" : "read AGENTS.md";
  }
  if (const auto* loaded = std::get_if<SkillLoaded>(&event)) {
    return "loaded the skill " + loaded->name;
  }
  return "";
}

// What was decided about the context since the request before, in words.
std::string describe_change(const Event& event) {
  if (const auto* folded = std::get_if<Folded>(&event)) {
    return describe_fold(*folded);
  }
  if (const auto* retrieved = std::get_if<Retrieved>(&event)) {
    std::vector<std::string> hits;
    hits.reserve(retrieved->hits.size());
    for (const Hit& hit : retrieved->hits) {
      hits.push_back(fmt::format("ref {} of turn {} (score {})", hit.ref, hit.turn, hit.score));
    }
    return "retrieved " +
           (hits.empty() ? "nothing: no folded turn matches, or none fits" : join(hits, ", "));
  }
  if (const auto* consulted = std::get_if<Consulted>(&event)) {
    std::vector<std::string> parts = consulted->warnings;
    parts.insert(parts.begin(),
                 fmt::format("searched memory: added {} notes, and {} were in view already",
                             consulted->notes.size(), consulted->in_view.size()));
    return join(parts, "; ");
  }
  if (const auto* began = std::get_if<SummaryBegan>(&event)) {
    return fmt::format("began a summary up to turn {}: {}", began->last_turn, began->reason);
  }
  if (const auto* summary = std::get_if<Summarized>(&event)) {
    return fmt::format(
        "the summary up to turn {} {}", summary->last_turn,
        summary->failure.empty() ? "arrived" : "gave way to extracts: " + summary->failure);
  }
  if (const auto* overflowed = std::get_if<Overflowed>(&event)) {
    return fmt::format("an earlier try {}overflowed: {}", overflowed->guessed ? "may have " : "",
                       overflowed->message);
  }
  if (const auto* withheld = std::get_if<Withheld>(&event)) {
    if (withheld->what == Attachment::answer_schema) {
      return "stopped asking for structured output: " + withheld->reason;
    }
    return fmt::format("withheld {} up to ref {}: {}",
                       withheld->what == Attachment::images ? "images" : "reasoning",
                       withheld->span.last, withheld->reason);
  }
  if (const auto* fell_back = std::get_if<FellBack>(&event)) {
    return "fell back to another model: " + fell_back->reason;
  }
  if (const auto* excluded = std::get_if<Excluded>(&event)) {
    return fmt::format("dropped ref {}: a user excluded it", excluded->ref);
  }
  return std::holds_alternative<Unfolded>(event) ? "brought all folded turns back, to choose again"
                                                 : describe_provision(event);
}

// All that the request holds, with the scores that they came with.
std::vector<RequestNote> shown_notes(const Log& log, const Session& session, Seq last_request) {
  std::vector<RequestNote> notes;
  for (const Insert& insert : session.context.window.inserts) {
    if (!insert.notes.empty()) {
      const Entry source = entry_at(log, insert.source);
      for (const ShownNote& note : std::get<Consulted>(source.event).notes) {
        const Json::Number score{fmt::format("{}", note.score / 100.0)};
        notes.push_back({note.id, note.scope, note.source, score, source.seq > last_request});
      }
    }
  }
  return notes;
}

std::string retrieval_version(const Session& session) {
  const Agent& agent = session.config.agent;
  std::string text = fmt::format("keywords 2, top {}", context_settings(session).retrieve);
  if (has_notes_to_read(agent.memory)) {
    text += fmt::format("; notes: top {}", agent.memory.top);
    text += agent.embedding_model ? ", vectors of " + agent.embedding_model->name : "";
    text += agent.rerank_model ? ", reranked by " + agent.rerank_model->name : "";
    text += agent.memory.judge ? ", judged by a model" : "";
  }
  if (!agent.offer.tools.empty() && agent.embedding_model) {
    text += "; tools: vectors of " + agent.embedding_model->name;
  }
  return text;
}

std::vector<std::string> changes_in(const Log& log, Span span) {
  std::vector<std::string> changes;
  scan(log, span, [&](const Entry& entry, std::size_t) {
    if (std::string text = describe_change(entry.event); !text.empty()) {
      changes.push_back(std::move(text));
    }
    return true;
  });
  return changes;
}

void add_tools_and_skills(RequestAccount& account, const Configuration& config) {
  const Agent& agent = config.agent;
  const auto is_left_out = [&](const Tool& tool) { return is_deferred(agent, tool.name); };
  account.tools.count = agent.tools.size();
  account.tools.deferred = std::ranges::count_if(agent.tools, is_left_out);
  account.tools.loaded = config.loaded_tools;
  for (const Skill& skill : agent.skills) {
    account.skills.push_back(
        {skill.name, skill.version, is_among(skill.name, config.loaded_skills)});
  }
  if (!config.agents_md.empty()) {
    account.agents_md = {digest(config.agents_md), config.agents_md.size()};
  }
}

ContextVersions versions_of(const Session& session) {
  const ContextSettings settings = context_settings(session);
  const Role& instructions = session.config.agent.summary_role;
  return {settings.preset,
          settings.summarizer == Summarizer::extract
              ? "extract"
              : fmt::format("model, instructions {} (sha256 {})", serialize(instructions.version),
                            digest(instructions.text).substr(0, 12)),
          retrieval_version(session)};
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
  past.body = body_of_past(past);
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

ReplyView reply_view(const ModelReplied& reply, const Secrets& secrets) {
  ReplyView view{.text = redact(secrets, reply.text), .whole = reply.finish == Finish::complete};
  for (const ProposedCall& call : reply.calls) {
    view.calls.push_back({call.tool, arguments_value(redact(secrets, call.arguments))});
  }
  return view;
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

RequestAccount explain_request(const Requester& who, const ViewRequest& request) {
  const Log log = find_session(who.storage, request.session);
  const auto [entry, session, body] = find_request(log, request.turn);
  const auto& asked = std::get<ModelAsked>(entry.event);
  const Account& sizes = asked.account;
  RequestAccount account{entry.turn,         entry.seq,       asked.request_hash,
                         asked.role_version, asked.role_hash, sizes.mode,
                         sizes.reason,       sizes.window,    sizes.budget};
  account.tokens = {{sizes.role, sizes.knowledge, sizes.history},
                    sizes.role + sizes.knowledge + sizes.history};
  const std::optional<Entry> reply = find_in_turn(log, entry.turn, ModelReplied::type);
  if (const Usage usage = reply ? std::get<ModelReplied>(reply->event).usage : Usage();
      usage.input > 0) {
    account.tokens.reported = usage.input;
  }
  account.cache = {sizes.cached,
                   unless_empty(sizes.broke == Break::none ? "" : name_of(sizes.broke))};
  const std::optional<Entry> before = find_in_turn(log, entry.turn - 1, ModelAsked::type);
  const Seq last_request = before ? before->seq : 1;
  account.changes = changes_in(log, {last_request, entry.seq});
  account.notes = shown_notes(log, session, last_request);
  for (const Span span : session.context.window.folded) {
    account.folded.push_back({span.first, span.last});
  }
  account.turns = shown_turns(session);
  account.versions = versions_of(session);
  account.bytes = body.size();
  add_tools_and_skills(account, session.config);
  return account;
}

}  // namespace perdure
