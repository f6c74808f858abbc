#include "runtime/context/history.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "runtime/context/prompt.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// The text that a ref stands for, exactly as clip() measured its offsets.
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

constexpr std::size_t max_matches = 5;
constexpr std::size_t excerpt_bytes = 1200;
constexpr std::size_t label_bytes = 100;  // Room for what is written around a page or an excerpt.
constexpr std::size_t label_tokens = 30;
constexpr int least_retrieved_score = 20;

Entry entry_at(const History& history, Seq ref) {
  Entry found;
  history({ref, ref}, [&](const Entry& entry) {
    found = entry;
    return false;
  });
  return found;
}

struct Match {
  Hit hit;
  std::string text;
};

// Among the events of `spans`: the best first, and of equals the latest.
std::vector<Match> best_matches(const Session& session, const History& history,
                                const Lookup& lookup, const std::vector<Span>& spans,
                                std::size_t count) {
  std::vector<KeywordMatch> matches = matches_in(lookup, 0);
  std::erase_if(matches, [&](const KeywordMatch& match) {
    const auto span = std::ranges::lower_bound(spans, match.number, {}, &Span::last);
    return span == spans.end() || span->first > match.number;
  });
  const auto rank = [](const KeywordMatch& match) { return std::pair(match.score, match.number); };
  std::ranges::make_heap(matches, {}, rank);
  std::vector<Match> found;
  for (; found.size() < count && !matches.empty(); matches.pop_back()) {
    std::ranges::pop_heap(matches, {}, rank);
    const Entry entry = entry_at(history, matches.back().number);
    const auto score = static_cast<int>(std::lround(100 * share_of(lookup, matches.back())));
    // It has no text if it was excluded after it was indexed.
    if (std::string text = text_at(session, entry); !text.empty()) {
      found.push_back({{entry.seq, entry.turn, score}, std::move(text)});
    }
  }
  return found;
}

std::string excerpt(const Lookup& lookup, const Match& found, std::size_t bytes) {
  const auto& [hit, text] = found;
  const std::size_t start = excerpt_start(lookup, text, bytes);
  const std::string_view shown = head(std::string_view(text).substr(start), bytes);
  return fmt::format(
      "[ref {}, turn {}{}]\n{}", hit.ref, hit.turn,
      shown.size() == text.size() ? "" : fmt::format(", from byte {} of {}", start, text.size()),
      shown);
}

std::size_t room_for(const Session& session, std::string_view text) {
  return shown_bytes(session, text, session.conversation.calls_in_reply) - label_bytes;
}

}  // namespace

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

ToolResult read_page(const Session& session, const History& history, std::int64_t ref,
                     std::int64_t offset) {
  const std::string text = ref > 0 ? text_at(session, entry_at(history, ref)) : "";
  if (offset < 0 || offset >= std::ssize(text)) {
    return {ToolResult::Ending::failed,
            text.empty()
                ? fmt::format(
                      "Error: there is no text at ref {}; to search, give a query and no ref", ref)
                : fmt::format("Error: ref {} has {} bytes", ref, text.size())};
  }
  const std::size_t start = character_start(text, offset);
  std::string page(head(std::string_view(text).substr(start), session.config.agent.limits.output));
  page = head(page, room_for(session, page));
  if (const std::size_t end = start + page.size(); end < text.size()) {
    page += fmt::format("\n[{} more bytes: call recall with {{\"ref\": {}, \"offset\": {}}}]",
                        text.size() - end, ref, end);
  }
  return {.output = std::move(page)};
}

ToolResult find_matches(const Session& session, const History& history, const Lookup& lookup,
                        const std::string& notes) {
  std::vector<std::string> excerpts = {notes};
  for (const Match& found :
       best_matches(session, history, lookup, {{1, session.seq}}, max_matches)) {
    const std::size_t room = room_for(session, found.text);
    excerpts.push_back(
        excerpt(lookup, found, std::min(excerpt_bytes, room - std::min(notes.size(), room / 2))));
    if (const std::string all = paragraphs(excerpts);
        (excerpts.size() > 2 || !notes.empty()) && all.size() > room_for(session, all)) {
      excerpts.pop_back();
    }
  }
  const std::string all = paragraphs(excerpts);
  return {.output = all.empty() ? "Nothing matches." : all};
}

Retrieved retrieve(const Session& session, const History& history, const Lookup& lookup,
                   const Retrieve& wanted) {
  std::vector<Match> all = best_matches(session, history, lookup, session.context.window.folded,
                                        std::min(wanted.count, wanted.room / (3 * label_tokens)));
  const int best = all.empty() ? 0 : all.front().hit.score;
  std::erase_if(all, [&](const Match& found) {
    return found.hit.score < std::max(least_retrieved_score, best / 2);
  });
  std::ranges::sort(all, {}, [](const Match& found) { return found.hit.ref; });

  Retrieved retrieved;
  std::vector<std::string> excerpts;
  for (const Match& found : all) {
    const std::size_t tokens = ((wanted.room - label_tokens) / all.size()) - label_tokens;
    retrieved.hits.push_back(found.hit);
    // About three bytes make a token; the cut after it is exact.
    excerpts.emplace_back(head_tokens(excerpt(lookup, found, 3 * tokens), tokens + label_tokens));
  }
  if (!excerpts.empty()) {
    retrieved.excerpts = {wanted.at,
                          data_block("retrieved", "From earlier turns.", paragraphs(excerpts))};
  }
  return retrieved;
}

}  // namespace perdure
