#include "runtime/loop/consulting.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include "runtime/context/prompt.hpp"
#include "runtime/context/words/search.hpp"
#include "runtime/memory/notes.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

constexpr std::size_t fewest_tokens = 60;  // For a note that is cut short.

// A document's time is only when it was indexed. An id is of use only where it can be replaced.
std::string labelled(const Session& session, const Found& found) {
  const Note& note = found.note;
  const bool is_document = note.origin.starts_with("file:");
  return fmt::format("[{}{}{}]\n{}", brief(note.source.empty() ? found.scope : note.source, 200),
                     is_document ? "" : ", " + format_time(note.time),
                     found.scope == written_scope(session) ? ", id " + brief(note.id, 300) : "",
                     note.text);
}

// The order does not depend on the scores, so the same notes always read the same.
std::string notes_block(const Session& session, std::vector<Found> notes) {
  std::ranges::sort(notes, {},
                    [](const Found& found) { return std::tie(found.scope, found.note.number); });
  std::vector<std::string> parts(notes.size());
  std::ranges::transform(notes, parts.begin(),
                         [&](const Found& found) { return labelled(session, found); });
  return data_block(
      "notes",
      "From documents and earlier sessions, for reference; a later note overrides an earlier.",
      paragraphs(parts));
}

// The best note is cut short if it has to be.
bool add_if_it_fits(std::vector<Found>& notes, Found found, const Session& session,
                    std::size_t room) {
  notes.push_back(std::move(found));
  const std::size_t tokens = estimate_tokens(notes_block(session, notes));
  if (tokens <= room) {
    return true;
  }
  std::string& text = notes.back().note.text;
  const std::size_t around = tokens - std::min(tokens, estimate_tokens(text)) + 4;
  if (notes.size() == 1 && room >= around + fewest_tokens) {
    text = std::string(head_tokens(text, room - around)) + "…";
    return true;
  }
  notes.pop_back();
  return false;
}

void prepare(SearchResult& result, const Secrets& secrets) {
  for (Found& found : result.found) {
    for (std::string* text : {&found.note.text, &found.note.source, &found.note.id}) {
      *text = redact(secrets, *text);
    }
  }
  try {
    if (result.failure) {
      std::rethrow_exception(result.failure);
    }
  } catch (const Error& error) {
    result.warnings.push_back(fmt::format("memory could not be searched: {}", error.what()));
  }
  for (std::string& warning : result.warnings) {
    warning = redact(secrets, warning);
    log_warning(warning);
  }
}

constexpr std::size_t bytes_a_step = 262'144;

// The log has all that the index had, so damage to the index only makes it start again.
bool is_intact(const Log& log, const std::function<void()>& use) {
  const Refusal damage = damage_in(use);
  if (damage) {
    log_warning("the index of the session's history is damaged, and is made again");
    log.store->notes().remove_history(log.id);
  }
  return !damage;
}

}  // namespace

// Its own turns are history, and so is what it remembered while that is in view.
NoteQuery note_query(const Session& session, const std::string& id, std::string text) {
  const auto admits = [&session, own = session_origin(id),
                       asked = std::string(trim(text))](const Note& note) {
    if (note.origin == own) {
      return std::ranges::count(note.tags, turn_tag) == 0 &&
             contains(session.context.window.folded, ref_of(note));
    }
    // A fork does not know all its ancestors, so it takes any turn at that place for theirs.
    const bool is_excluded = !session.provenance.parent.empty() &&
                             std::ranges::count(note.tags, turn_tag) > 0 &&
                             std::ranges::count(session.context.window.excluded, ref_of(note)) > 0;
    return !is_excluded && trim(note.text) != asked;
  };
  const MemorySettings& memory = session.config.agent.memory;
  return {
      std::move(text), search_targets(memory, session.config.scope_values), memory.top, true, true,
      admits};
}

Consulted consulted(const Session& session, const Consult& wanted, SearchResult result,
                    const Secrets& secrets) {
  prepare(result, secrets);
  Consulted event{.warnings = std::move(result.warnings), .usage = result.usage};
  const std::vector<Insert>& inserts = session.context.window.inserts;
  std::vector<Found> shown;
  std::set<Seq> kept;  // The inserts that will now last, which have to come out of the room.
  std::size_t room = wanted.room;
  for (Found& found : result.found) {
    ShownNote note{found.scope, found.note.id, found.note.source,
                   static_cast<int>(std::lround(100 * found.score)), checksum(found.note.text)};
    const auto earlier = std::ranges::find_if(inserts, [&](const Insert& insert) {
      return std::ranges::count(insert.notes, note.sum) > 0;
    });
    if (earlier == inserts.end()) {
      if (add_if_it_fits(shown, std::move(found), session, room)) {
        event.notes.push_back(std::move(note));
      }
      continue;
    }
    const std::size_t cost =
        earlier->lasting || kept.contains(earlier->source) ? 0 : estimate_tokens(earlier->text);
    if (cost + estimate_tokens(notes_block(session, shown)) <= room) {
      room -= cost;
      kept.insert(earlier->source);
      event.in_view.push_back(std::move(note));
    }
  }
  if (const std::size_t left_out =
          result.found.size() - event.notes.size() - event.in_view.size()) {
    event.warnings.push_back(
        fmt::format("there was no room for {} more of the notes that were found", left_out));
  }
  if (!shown.empty()) {
    event.shown = {wanted.at, notes_block(session, std::move(shown))};
  }
  return event;
}

std::string recalled_notes(const Session& session, SearchResult result, const Secrets& secrets) {
  prepare(result, secrets);
  const std::string all = notes_block(session, result.found);
  const std::size_t room = estimate_tokens(
      head(all, shown_bytes(session, all, session.conversation.calls_in_reply) / 2));
  std::vector<Found> shown;
  for (Found& found : result.found) {
    add_if_it_fits(shown, std::move(found), session, room);
  }
  return notes_block(session, std::move(shown));
}

// Only the events that hold text are decoded.
History stored_history(const Log& log) {
  return [log](Span span, const auto& visit) {
    scan(log, span, [&](const Entry& entry, std::size_t) { return visit(entry); },
         {MessageAdded::type, ModelReplied::type, CallFinished::type, StepsPlanned::type,
          StepCompleted::type, VariablesSet::type});
  };
}

std::optional<Lookup> look_up_history(const Log& log, const Session& session,
                                      std::string_view query) {
  NoteStore& store = log.store->notes();
  HistoryMark mark;
  is_intact(log, [&] { mark = store.history_mark(log.id); });
  const IndexStep step = next_index_step(session, stored_history(log), mark, bytes_a_step);
  Lookup lookup{query_terms(query)};
  const bool intact = is_intact(log, [&] {
    if (!step.texts.empty()) {
      store.add_history(log.id, step.texts, step.mark);
    }
    lookup.indexes = {store.history_postings(log.id, lookup.terms)};
  });
  return intact && step.is_last ? std::optional(std::move(lookup)) : std::nullopt;
}

}  // namespace perdure
