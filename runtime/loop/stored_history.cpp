#include "runtime/loop/stored_history.hpp"

#include "runtime/context/search.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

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
