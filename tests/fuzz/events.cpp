// An input is a log with one event a line. A line {"snapshot": ...} takes the place of the state.

#include <algorithm>
#include <cstdint>

#include "checkpoints/codec.hpp"
#include "log_lines.hpp"
#include "support/text.hpp"
#include "target.hpp"

namespace perdure {
namespace {

constexpr Error::Kind damaged = Error::Kind::damaged;

Json stored(const auto& value) { return parse_stored_json(serialize(encode(value))); }

// A snapshot holds all but the texts that are read from the log.
void check_snapshot(Session session) {
  session.context.window.messages.clear();
  session.context.window.gathered = {};
  for (Insert& insert : session.context.window.inserts) {
    insert.text.clear();
  }
  PERDURE_CHECK(decode_session(stored(session)) == session);
}

bool are_apart(const std::vector<Span>& spans) {
  const auto touch = [](Span one, Span next) {
    return next.first <= one.last || next.first - one.last == 1;
  };
  return std::ranges::adjacent_find(spans, touch) == spans.end();
}

// What the rest of Perdure assumes of any session that a log leads to.
void check_invariants(const Session& session) {
  const Window& window = session.context.window;
  PERDURE_CHECK(are_apart(window.folded) && are_apart(window.pruned));
  PERDURE_CHECK(std::ranges::is_sorted(window.inserts, {}, &Insert::at));
  for (const Message& message : window.messages) {
    PERDURE_CHECK(!contains(window.folded, message.seq));
  }
  PERDURE_CHECK(session.usage.counters.time >= 0 && session.usage.counters.cost >= 0);
  for (const Variable& variable : session.work.variables) {
    PERDURE_CHECK(is_variable_name(variable.name) && parse_json(variable.value));
  }
  PERDURE_CHECK(open_step_ids(session.work.plan).empty() ||
                !ready_steps(session.work.plan).empty());
}

void take_event(Session& session, const Json& event) {
  Entry entry;
  if (is_refused(damaged, [&] { entry = decode_entry(as_next_entry(session, event)); })) {
    return;
  }
  PERDURE_CHECK(decode_entry(stored(entry)) == entry);
  const Seq before = session.seq;
  const bool refused = is_refused(damaged, [&] { apply(session, entry); });
  // The seq is the first thing that an event changes.
  PERDURE_CHECK(session.seq == before + (refused ? 0 : 1));
}

// Only apply() makes the snapshots that are ever continued, and it counts one at a time.
bool has_unreachable_count(const Json& value) {
  return value.digits().size() >= 10 || std::ranges::any_of(value.items(), has_unreachable_count) ||
         std::ranges::any_of(value.members(), has_unreachable_count, &Json::Member::value);
}

// Whether `session` is now the snapshot.
bool take_snapshot(Session& session, const Json& snapshot) {
  Session decoded;
  if (is_refused(damaged, [&] { decoded = decode_session(snapshot); })) {
    return false;
  }
  check_snapshot(decoded);
  if (has_unreachable_count(snapshot) ||
      is_refused(damaged, [&] { static_cast<void>(written_scope(decoded)); })) {
    return false;
  }
  session = std::move(decoded);
  return true;
}

}  // namespace

void fuzz(std::string_view input) {
  Session session;
  bool from_log_alone = true;
  for (const std::string_view line : lines(input)) {
    const Json json = parse_json(line).value_or(Json());
    if (const Json* snapshot = json.find("snapshot")) {
      from_log_alone = !take_snapshot(session, *snapshot) && from_log_alone;
    } else if (json.is_object()) {
      take_event(session, json);
    }
    if (from_log_alone) {
      check_invariants(session);
    }
  }
  check_snapshot(session);
}

}  // namespace perdure
