#include "runtime/context/history.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/context/terms.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {

std::string text_at(const Session& session, const Entry& entry) {
  const Event& event = entry.event;
  std::vector<std::string> parts;
  if (std::ranges::count(session.context.window.excluded, entry.seq) > 0) {
    return {};
  }
  if (const auto* added = std::get_if<MessageAdded>(&event)) {
    parts = {added->text};
  } else if (const auto* result = std::get_if<CallFinished>(&event)) {
    parts = {result->output};
  } else if (const auto* completed = std::get_if<StepCompleted>(&event)) {
    parts = {completed->result};
  } else if (const auto* planned = std::get_if<StepsPlanned>(&event)) {
    for (const Step& step : planned->steps) {
      parts.push_back(fmt::format("{}: {} (needs: {})", step.id,
                                  goal_text(step, session.work.variables), join(step.needs, ", ")));
    }
  } else if (const auto* set = std::get_if<VariablesSet>(&event)) {
    for (const Variable& variable : set->variables) {
      parts.push_back(as_text(parse_stored_json(variable.value)) + "\n(variable " + variable.name +
                      ")");
    }
  } else if (const auto* reply = std::get_if<ModelReplied>(&event)) {
    parts = {reply->text};
    for (const ProposedCall& call : reply->calls) {
      parts.push_back(call.tool == "recall" ? "" : call.tool + " " + call.arguments);
    }
    std::erase(parts, "");
  }
  return to_utf8(join(parts, "\n"));
}

// A result is also found by the call that asked for it, so the last reply is read again. A step's
// output is found as its result, and a recalled text at its source.
IndexStep next_index_step(const Session& session, const History& history, HistoryMark mark,
                          std::size_t bytes) {
  IndexStep step{.mark = mark};
  std::map<std::string, std::string> calls;
  std::size_t taken = 0;
  const auto take = [&](const Entry& entry) {
    std::string text = text_at(session, entry);
    if (const auto* reply = std::get_if<ModelReplied>(&entry.event)) {
      step.mark.reply = entry.seq;
      calls.clear();
      for (const ProposedCall& call : reply->calls) {
        calls[call.id] = call.tool + " " + brief(text.empty() ? "" : call.arguments, 200);
      }
    } else if (const auto* result = std::get_if<CallFinished>(&entry.event)) {
      const std::string& call = calls[result->call];
      text = text.empty() || call.empty() || call.starts_with("recall ") ? "" : text + "\n" + call;
    }
    if (entry.seq > mark.indexed && !text.empty()) {
      step.texts.push_back({entry.seq, terms_of(text)});
      taken += text.size();
    }
    step.mark.indexed = std::max(step.mark.indexed, entry.seq);
    return step.is_last = taken < bytes;
  };
  if (mark.reply > 0) {
    history({mark.reply, mark.reply}, take);
  }
  history({mark.indexed + 1, session.seq}, take);
  return step;
}

History HistoryInMemory::history() const {
  return [log = log_](Span span, const auto& visit) {
    for (Seq seq = span.first; seq <= std::min<Seq>(span.last, log->size()); ++seq) {
      if (!visit((*log)[seq - 1])) {
        return;
      }
    }
  };
}

Lookup HistoryInMemory::look_up(const Session& session, std::string_view query) {
  const IndexStep step = next_index_step(session, history(), mark_, SIZE_MAX);
  mark_ = step.mark;
  for (const auto& [seq, terms] : step.texts) {
    ++totals_.texts;
    totals_.length += terms.length;
    for (const auto& [term, count] : terms.counts) {
      postings_[term].push_back(
          {seq, static_cast<std::uint16_t>(std::min<std::uint32_t>(terms.length, UINT16_MAX)),
           static_cast<std::uint8_t>(std::min<std::uint32_t>(count, UINT8_MAX))});
    }
  }
  Lookup lookup{query_terms(query), {totals_}};
  for (const std::string& term : lookup.terms) {
    lookup.indexes[0].lists.push_back(postings_[term]);
  }
  return lookup;
}

}  // namespace perdure
