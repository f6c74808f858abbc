#include <fmt/core.h>

#include "runtime/context/tally.hpp"
#include "runtime/service/views/past_requests.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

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

// What was decided about the context since the request before, in words.
std::string describe_change(const Event& event) {
  if (const auto* folded = std::get_if<Folded>(&event)) {
    std::vector<std::string> spans;
    for (const Span span : folded->spans) {
      if (span.first <= span.last) {
        spans.push_back(fmt::format("{}-{}", span.first, span.last));
      }
    }
    return fmt::format(
        "{}: {}",
        spans.empty() ? "wrote the work context and knowledge" : "folded refs " + join(spans, ", "),
        folded->reason);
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
    return "an earlier try overflowed: " + overflowed->message;
  }
  if (const auto* withheld = std::get_if<Withheld>(&event)) {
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
                                                 : "";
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
  return account;
}

}  // namespace perdure
