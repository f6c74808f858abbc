#include "checkpoints/reader.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "checkpoints/packing.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Saves parsing a line: its event's type is the first thing after its three numbers.
bool has_type(std::string_view line, const std::vector<std::string_view>& types) {
  constexpr std::string_view marker = R"("type":")";
  line.remove_prefix(std::min(line.find(marker) + marker.size(), line.size()));
  return types.empty() || std::ranges::count(types, line.substr(0, line.find('"'))) > 0;
}

// Leaves `next` at the event that it could not read, if it throws.
void read_entries(const Log& log, Seq& next, Seq last, const EntryVisitor& visit,
                  const std::vector<std::string_view>& types) {
  while (next <= last) {
    const Batch batch = log.store->batch_holding(log.id, next);
    const std::string text = decompress(batch.bytes);
    const std::vector<std::string_view> batch_lines = lines(text);
    if (batch_lines.size() != batch.span.last - batch.span.first + 1) {
      throw Error(Error::Kind::damaged, "a record holds the wrong number of events");
    }
    for (; next <= std::min(last, batch.span.last); ++next) {
      const std::string_view line = batch_lines[next - batch.span.first];
      if (has_type(line, types) &&
          !visit(decode_entry(attach_blobs(line, *log.store)), line.size())) {
        return;
      }
    }
  }
}

Error damage_report(const std::string& id, const std::string& finding) {
  return {Error::Kind::damaged,
          fmt::format("session {} is damaged: {}", id, finding),
          ErrorCode::session_damaged,
          {{"session", id}, {"root", root_of(id)}}};
}

std::string last_good_point(const Log& log) {
  Seq next = 1;
  int turn = 0;
  const auto note = [&](const Entry& entry, std::size_t) {
    turn = std::holds_alternative<TurnEnded>(entry.event) ? entry.turn : turn;
    return true;
  };
  static_cast<void>(damage_in([&] { read_entries(log, next, log.head.seq, note, {}); }));
  return fmt::format("its last good point is turn {}, event {}", turn, next - 1);
}

EntryVisitor applying_to(Session& session) {
  return [&session](const Entry& entry, std::size_t) {
    apply_without_messages(session, entry);
    return true;
  };
}

std::string inserted_text(const Event& source) {
  if (const auto* folded = std::get_if<Folded>(&source)) {
    return folded->stand_in.value().text;
  }
  const auto* consulted = std::get_if<Consulted>(&source);
  return (consulted != nullptr ? consulted->shown : std::get<Retrieved>(source).excerpts)
      .value()
      .text;
}

Session newest_snapshot(const Log& log, Seq last, int turn) {
  for (turn -= turn % turns_per_snapshot; turn > 0; turn -= turns_per_snapshot) {
    if (std::optional<Session> session = read_snapshot(log, turn);
        session && session->seq <= last) {
      return std::move(*session);
    }
  }
  return {};
}

}  // namespace

std::optional<Log> open_log(Store& store, const std::string& id) {
  std::optional<Log> log;
  const Refusal damage = damage_in([&] {
    if (std::optional<Head> head = store.head(id)) {
      Summary summary = decode_summary(parse_stored_json(head->summary));
      log = Log{&store, id, std::move(*head), std::move(summary)};
    }
  });
  if (damage) {
    const Log unbounded{&store, id, {.seq = UINT64_MAX}};
    throw damage_report(id, fmt::format("{} in its head; {}", *damage, last_good_point(unbounded)));
  }
  return log;
}

Log open_remains(Store& store, const std::string& id) {
  Log log{&store, id, {.seq = 1}};
  Session session;
  static_cast<void>(
      damage_in([&] { read_entries(log, log.head.seq, UINT64_MAX, applying_to(session), {}); }));
  log.summary = summary_of(session);
  return log;
}

bool is_abandoned(const Log& log) {
  return !log.store->is_owned(log.id) &&
         log.store->head(log.id).value_or(Head()).seq == log.head.seq;
}

void scan(const Log& log, Span span, const EntryVisitor& visit,
          const std::vector<std::string_view>& types) {
  Seq next = span.first;
  const Seq last = std::min(span.last, log.head.seq);
  if (const Refusal damage = damage_in([&] { read_entries(log, next, last, visit, types); })) {
    throw damage_report(log.id,
                        fmt::format("{} at event {}; {}", *damage, next, last_good_point(log)));
  }
}

Entry entry_at(const Log& log, Seq seq) {
  Entry found;
  scan(log, {seq, seq}, [&](const Entry& entry, std::size_t) {
    found = entry;
    return false;
  });
  return found;
}

std::optional<Session> read_snapshot(const Log& log, int turn) {
  std::optional<Session> session;
  const Refusal damage = damage_in([&] {
    if (const std::optional<Snapshot> snapshot = log.store->snapshot(log.id, turn)) {
      const std::string text = decompress(snapshot->bytes);
      if (is_current_snapshot(text)) {
        session = decode_session(attach_blobs(text, *log.store));
      }
    }
  });
  if (damage) {
    log_warning(fmt::format("session {}: the snapshot of turn {} is damaged ({}); using the log",
                            log.id, turn, *damage));
  }
  return session;
}

Session load_state(const Log& log, Seq last, int turn) {
  Session session = newest_snapshot(log, last, turn);
  scan(log, {session.seq + 1, last}, applying_to(session));
  return session;
}

Session load_state(const Log& log) { return load_state(log, log.head.seq, log.summary.turn); }

void scan_messages(const Log& log, const Window& window, const std::vector<Span>& spans,
                   const MessageVisitor& visit) {
  bool wanted = true;
  const auto pass_on = [&](const Entry& entry, std::size_t) {
    std::optional<Message> message = message_of(window, entry);
    return wanted = !message || visit(std::move(*message));
  };
  for (auto span = spans.begin(); wanted && span != spans.end(); ++span) {
    scan(log, *span, pass_on, {MessageAdded::type, ModelReplied::type, CallFinished::type});
  }
}

void load_messages(const Log& log, Session& session) {
  Window& window = session.context.window;
  scan_messages(log, window, spans_outside(window.folded, {1, session.seq}), [&](Message message) {
    window.messages.push_back(std::move(message));
    return true;
  });
  if (window.gathered_at > 0) {
    window.gathered = std::get<Folded>(entry_at(log, window.gathered_at).event).gathered.value();
  }
  for (Insert& insert : window.inserts) {
    insert.text = inserted_text(entry_at(log, insert.source).event);
  }
}

Session load(const Log& log) {
  Session session = load_state(log);
  if (!session.config.agent.is_program) {
    load_messages(log, session);
  }
  return session;
}

std::optional<Entry> find_in_turn(const Log& log, int turn, std::string_view type) {
  const Seq start = newest_snapshot(log, log.head.seq, std::min(turn - 1, log.summary.turn)).seq;
  std::optional<Entry> found;
  const auto keep_last = [&](const Entry& entry, std::size_t) {
    if (entry.turn == turn) {
      found = entry;
    }
    // A turn ends once, and what follows it may be damaged.
    return entry.turn < turn || (entry.turn == turn && type != TurnEnded::type);
  };
  scan(log, {start + 1, log.head.seq}, keep_last, {type});
  return found;
}

std::vector<Event> inbox_events(const Log& log) {
  std::vector<Event> events;
  events.reserve(log.head.inbox.size());
  for (const InboxEntry& letter : log.head.inbox) {
    events.push_back(decode_event(parse_stored_json(letter.bytes)));
  }
  return events;
}

Session current_state(const Log& log) {
  Session session = load_state(log);
  const auto note_if_abandoned = [&] {
    if (status_of(session) == Status::running && is_abandoned(log)) {
      advance(session, abandonment(session.lifecycle), session.updated);
    }
  };
  note_if_abandoned();
  for (Event& decision : inbox_events(log)) {
    if (!validate_event(session, decision)) {
      advance(session, std::move(decision), session.updated);
    }
  }
  note_if_abandoned();  // A message takes a session up again.
  return session;
}

}  // namespace perdure
