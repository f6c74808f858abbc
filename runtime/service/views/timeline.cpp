#include "runtime/service/views/timeline.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime/loop/reasons.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct Row {
  Milliseconds time = 0;
  Seq first = 0;
  Seq last = 0;
  Account account;
  Usage usage;
  std::string input;
  std::string text;
  Json::Array calls;
  std::map<std::string, std::size_t> places;
  Json::Array marks;
};

void mark(Row& row, const char* kind, const std::string& detail) {
  constexpr std::size_t most_marks = 50;
  if (row.marks.size() < most_marks) {
    row.marks.emplace_back(
        Json::Object{{"kind", kind}, {"detail", brief(detail, 200)}, {"seq", row.last}});
  }
}

void add_call(Row& row, const std::string& id, const std::string& tool,
              const std::string& arguments) {
  row.places[id] = row.calls.size();
  row.calls.emplace_back(
      Json::Object{{"call", id}, {"tool", brief(tool, 64)}, {"arguments", brief(arguments, 160)}});
}

void note(Row&, const auto&) {}
void note(Row& row, const ModelAsked& e) { row.account = e.account; }
void note(Row& row, const StepCalled& e) { add_call(row, e.call, e.step, e.arguments); }
void note(Row& row, const StepCompleted& e) { mark(row, "step", e.id); }
void note(Row& row, const FellBack& e) { mark(row, "fallback", e.reason); }
void note(Row& row, const ApprovalAsked& e) { mark(row, "approval", describe_hold(e)); }
void note(Row& row, const Forked& e) { mark(row, "fork", e.parent); }
void note(Row& row, const Imported& e) { mark(row, "import", e.copy ? "a copy" : "moved here"); }

void note(Row& row, const MessageAdded& e) {
  row.input = e.speaker == Speaker::user ? brief(e.text, 300) : row.input;
}

void note(Row& row, const ModelReplied& e) {
  row.usage = e.usage;
  row.text = brief(e.text, 300);
  for (const ProposedCall& call : e.calls) {
    add_call(row, call.id, call.tool, call.arguments);
  }
}

void note(Row& row, const CallFinished& e) {
  if (const auto place = row.places.find(e.call); place != row.places.end()) {
    row.calls[place->second].set("outcome", name_of(e.outcome));
    row.calls[place->second].set("result", brief(e.output, 160));
  }
}

void note(Row& row, const Folded& e) {
  if (std::ranges::any_of(e.spans, [](Span span) { return span.first <= span.last; })) {
    mark(row, "fold", e.reason);
  }
}

void note(Row& row, const Stopped& e) {
  if (e.status == Status::interrupted && e.cause == StopCause::none) {
    mark(row, "crash", "its process ended while it ran");
  } else if (e.status == Status::failed) {
    mark(row, "failure", describe_failure(e));
  }
}

Json report(int turn, Row row) {
  const Account& account = row.account;
  return Json::Object{{"turn", turn},
                      {"time", format_time(row.time)},
                      {"first_seq", row.first},
                      {"last_seq", row.last},
                      {"mode", account.mode},
                      {"budget", account.budget},
                      {"tokens", Json::Object{{"role", account.role},
                                              {"knowledge", account.knowledge},
                                              {"history", account.history}}},
                      {"shared_tokens", account.cached},
                      {"usage", Json::Object{{"input_tokens", row.usage.input},
                                             {"cached_tokens", row.usage.cached},
                                             {"output_tokens", row.usage.output}}},
                      {"input", row.input},
                      {"text", row.text},
                      {"calls", std::move(row.calls)},
                      {"marks", std::move(row.marks)}};
}

}  // namespace

// What comes between two turns leads up to the second, so a last row can be one without a reply.
Json list_turns(const Log& log, int after, int count) {
  Json::Array rows;
  const std::optional<Entry> end = after > 0 ? find_in_turn(log, after, TurnEnded::type) : Entry();
  Row row;
  const auto add = [&](const Entry& entry, std::size_t) {
    row.time = entry.time;
    row.first = row.first == 0 ? entry.seq : row.first;
    row.last = entry.seq;
    std::visit([&](const auto& event) { note(row, event); }, entry.event);
    if (std::holds_alternative<TurnEnded>(entry.event)) {
      if (entry.turn % turns_per_snapshot == 0) {
        mark(row, "snapshot", {});
      }
      rows.push_back(report(entry.turn, std::exchange(row, {})));
    }
    return std::ssize(rows) < count;
  };
  scan(log, {end ? end->seq + 1 : log.head.seq + 1, log.head.seq}, add);
  if (!row.input.empty() || !row.calls.empty() || !row.marks.empty() || !row.account.mode.empty()) {
    rows.push_back(report(after + static_cast<int>(rows.size()) + 1, std::move(row)));
    rows.back().set("open", true);
  }
  return rows;
}

Json list_checkpoints(const Log& log, Span span) {
  Json::Array checkpoints;
  const auto add = [&](const Entry& entry, const char* kind, std::size_t bytes) {
    checkpoints.emplace_back(Json::Object{{"seq", entry.seq},
                                          {"turn", entry.turn},
                                          {"kind", kind},
                                          {"bytes", bytes},
                                          {"event", type_of(entry.event)}});
  };
  scan(log, span, [&](const Entry& entry, std::size_t) {
    add(entry, "delta", serialize(encode(entry)).size());
    if (std::holds_alternative<TurnEnded>(entry.event)) {
      if (const std::optional<Session> snapshot = read_snapshot(log, entry.turn)) {
        add(entry, "snapshot", serialize(encode(*snapshot)).size());
      }
    }
    return true;
  });
  return checkpoints;
}

}  // namespace perdure
