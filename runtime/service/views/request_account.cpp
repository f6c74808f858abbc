#include "runtime/service/views/request_account.hpp"

#include <fmt/core.h>

#include "runtime/context/tally.hpp"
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

Json turns_report(const Session& session) {
  Json::Array turns;
  for (const Turn& turn : tally_of(session).turns) {
    Json::Array items;
    for (const Message& message : turn.messages) {
      items.emplace_back(Json::Object{{"ref", message.seq},
                                      {"kind", kind_name(session, message)},
                                      {"text", brief(text_of(message), 60)}});
    }
    turns.emplace_back(
        Json::Object{{"turn", turn.number}, {"tokens", turn.tokens}, {"items", std::move(items)}});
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

Json shown_report(const ShownNote& note, bool is_new) {
  return Json::Object{{"id", note.id},
                      {"scope", note.scope},
                      {"source", note.source},
                      {"score", Json::Number{fmt::format("{}", note.score / 100.0)}},
                      {"new", is_new}};
}

// All that the request holds, with the scores that they came with.
Json notes_report(const Log& log, const Session& session, const Entry& request) {
  const std::optional<Entry> before = find_in_turn(log, request.turn - 1, ModelAsked::type);
  Json::Array notes;
  for (const Insert& insert : session.context.window.inserts) {
    if (!insert.notes.empty()) {
      const Entry source = entry_at(log, insert.source);
      for (const ShownNote& note : std::get<Consulted>(source.event).notes) {
        notes.push_back(shown_report(note, !before || source.seq > before->seq));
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

Json changes_report(const Log& log, const Entry& request) {
  const std::optional<Entry> before = find_in_turn(log, request.turn - 1, ModelAsked::type);
  Json::Array changes;
  scan(log, {before ? before->seq : 1, request.seq}, [&](const Entry& entry, std::size_t) {
    if (std::string text = describe_change(entry.event); !text.empty()) {
      changes.emplace_back(std::move(text));
    }
    return true;
  });
  return changes;
}

Json versions_report(const Session& session) {
  const ContextSettings settings = context_settings(session);
  const Role& instructions = session.config.agent.summary_role;
  return Json::Object{{"preset", settings.preset},
                      {"summarizer", settings.summarizer == Summarizer::extract
                                         ? "extract"
                                         : fmt::format("model, instructions {} (sha256 {})",
                                                       serialize(instructions.version),
                                                       digest(instructions.text).substr(0, 12))},
                      {"retrieval", retrieval_version(session)}};
}

}  // namespace

Json account_report(const Log& log, const Entry& request, const Session& session) {
  const auto& asked = std::get<ModelAsked>(request.event);
  const Account& account = asked.account;
  Json::Array folded;
  for (const Span span : session.context.window.folded) {
    folded.emplace_back(Json::Object{{"first", span.first}, {"last", span.last}});
  }
  const std::optional<Entry> reply = find_in_turn(log, request.turn, ModelReplied::type);
  const Usage usage = reply ? std::get<ModelReplied>(reply->event).usage : Usage();
  return Json::Object{
      {"turn", request.turn},
      {"seq", request.seq},
      {"request_hash", asked.request_hash},
      {"role_version", asked.role_version},
      {"role_hash", asked.role_hash},
      {"mode", account.mode},
      {"reason", account.reason},
      {"window", account.window},
      {"budget", account.budget},
      {"tokens", Json::Object{{"role", account.role},
                              {"knowledge", account.knowledge},
                              {"history", account.history},
                              {"total", account.role + account.knowledge + account.history},
                              {"reported", usage.input > 0 ? Json(usage.input) : Json()}}},
      {"cache",
       Json::Object{
           {"shared_tokens", account.cached},
           {"broke_at", account.broke == Break::none ? Json() : Json(name_of(account.broke))}}},
      {"changes", changes_report(log, request)},
      {"notes", notes_report(log, session, request)},
      {"folded", std::move(folded)},
      {"turns", turns_report(session)},
      {"versions", versions_report(session)}};
}

}  // namespace perdure
