#include "runtime/service/views/timeline.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "checkpoints/packing.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "checkpoints/workspace/patch.hpp"
#include "runtime/service/views/turn_marks.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct Row : TurnRow {
  std::map<std::string, std::size_t> places;  // Of its calls, by their ids.
};

void add_mark(Row& row, TurnMark mark, Seq seq) {
  constexpr std::size_t most_marks = 50;
  const auto has_kind = [&] {
    return std::ranges::count(row.marks, mark.kind, &TurnMark::kind) > 0;
  };
  if (row.marks.size() < most_marks || !has_kind()) {
    mark.seq = seq;
    row.marks.push_back(std::move(mark));
  }
}

// Models and tools often write all that is not ASCII as JSON escapes.
std::string unescaped(const std::string& text) {
  const std::optional<Json> value =
      text.find("\\u") == std::string::npos ? std::nullopt : parse_json(text);
  return value ? serialize(*value) : text;
}

void add_call(Row& row, const std::string& id, const std::string& tool,
              const std::string& arguments) {
  row.places[id] = row.calls.size();
  row.calls.push_back({id, brief(tool, 64), brief(unescaped(arguments), 160)});
}

void note(Row&, const auto&) {}
void note(Row& row, const StepCalled& e) {
  add_call(row, e.call, e.undo.empty() ? e.step : e.undo, e.arguments);
}
void note(Row& row, const ProgramCalled& e) { add_call(row, e.call, e.tool, e.arguments); }
void note(Row& row, const ProgramOpened& e) { row.input = brief(e.message, 300); }

void note(Row& row, const ModelAsked& e) {
  row.mode = e.account.mode;
  row.budget = e.account.budget;
  row.tokens = {e.account.role, e.account.knowledge, e.account.history};
  row.shared_tokens = e.account.cached;
}

void note(Row& row, const MessageAdded& e) {
  if (e.speaker == Speaker::user) {
    row.input = brief(e.text, 300);
  }
}

void note(Row& row, const ModelReplied& e) {
  row.usage = {e.usage.input, e.usage.cached, e.usage.output};
  row.text = brief(e.text, 300);
  for (const ProposedCall& call : e.calls) {
    add_call(row, call.id, call.tool, call.arguments);
  }
}

// Calls that run side by side can end in a later turn than they began in.
void note_result(Row& row, std::vector<TurnRow>& earlier, const CallFinished& e) {
  const auto end = [&](auto& call) {
    call.outcome = name_of(e.outcome);
    call.result = brief(unescaped(e.output), 160);
  };
  if (const auto place = row.places.find(e.call); place != row.places.end()) {
    end(row.calls[place->second]);
    return;
  }
  for (auto& turn : earlier | std::views::reverse) {
    for (auto& call : turn.calls) {
      if (call.call == e.call) {
        end(call);
        return;
      }
    }
  }
}

// The log hears of a crash, and of what is in the inbox, only from the session's next owner. Their
// marks come after its last event.
void add_unlogged_marks(Row& row, Marker& marker, const Log& log) {
  std::vector<Event> events = inbox_events(log);
  if (log.summary.status == Status::running && is_abandoned(log)) {
    events.insert(events.begin(), Stopped{Status::interrupted, log.summary.interruption});
  }
  if (row.first_seq == 0) {
    row.time = format_time(log.summary.updated);
    row.first_seq = log.head.seq + 1;
    row.last_seq = log.head.seq;
  }
  for (const Event& event : events) {
    if (std::optional<TurnMark> mark = marker.mark_of(event)) {
      add_mark(row, std::move(*mark), log.head.seq + 1);
    }
  }
}

// What find_turns() searches in an event, beside its mark.
std::vector<std::string> texts_in(const auto&) { return {}; }
std::vector<std::string> texts_in(const MessageAdded& e) { return {e.text}; }
std::vector<std::string> texts_in(const ProgramOpened& e) { return {e.message}; }
std::vector<std::string> texts_in(const StepCalled& e) { return {e.step, e.undo, e.arguments}; }
std::vector<std::string> texts_in(const ProgramCalled& e) { return {e.tool, e.arguments}; }
std::vector<std::string> texts_in(const CallFinished& e) { return {e.output}; }
std::vector<std::string> texts_in(const Signalled& e) { return {e.value}; }
std::vector<std::string> texts_in(const ModelReplied& e) {
  std::vector<std::string> texts = {e.text};
  for (const ProposedCall& call : e.calls) {
    texts.insert(texts.end(), {call.id, call.tool, call.arguments});
  }
  return texts;
}

template <class Diff, class Value>
std::vector<Diff> differences(const std::map<std::string, Value>& before,
                              const std::map<std::string, Value>& after) {
  std::map<std::string, Diff> by_name;
  for (const auto& [name, value] : before) {
    by_name[name] = {name, ChangeKind::removed, value};
  }
  for (const auto& [name, value] : after) {
    Diff& diff = by_name.try_emplace(name, Diff{name}).first->second;
    diff.change = diff.from ? ChangeKind::changed : ChangeKind::added;
    diff.to.emplace(value);
  }
  std::vector<Diff> changes;
  for (auto& [name, diff] : by_name) {
    if (diff.from != diff.to) {
      changes.push_back(std::move(diff));
    }
  }
  return changes;
}

struct Moment {
  std::map<std::string, StepView> steps;
  std::map<std::string, Json> variables;
  Manifest files;
};

Moment moment_after(const Requester& who, const std::string& id, int turn) {
  const SessionView view = view_session(who, {id, turn});
  Moment moment{.files = manifest_at(find_session(who.storage, id), view.seq)};
  for (const StepView& step : view.steps) {
    moment.steps[step.id] = step;
  }
  for (const Variable& variable : view.variables) {
    moment.variables[variable.name] = parse_stored_json(variable.value);
  }
  for (auto& [path, entry] : moment.files) {
    entry.stamp = 0;
    entry.tracked = false;
  }
  return moment;
}

}  // namespace

Paged<EntryView, Seq> list_events(const Requester& who, const LogRequest& request) {
  constexpr std::size_t page_bytes = std::size_t{1} << 20U;
  const Log log = find_session(who.storage, request.session);
  Paged<EntryView, Seq> page;
  std::size_t bytes = 0;
  scan(log, {request.after + 1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    const Json event = encode(entry.event);
    bytes += serialize(event).size();
    page.data.push_back({entry.seq, entry.turn, entry.time, event.members()});
    page.next = entry.seq < log.head.seq ? std::optional(entry.seq) : std::nullopt;
    return page.data.size() < request.limit && bytes < page_bytes;
  });
  return page;
}

Paged<CheckpointRow, Seq> list_checkpoints(const Requester& who, const LogRequest& request) {
  const Log log = find_session(who.storage, request.session);
  const Span span{request.after + 1, request.after + request.limit};
  std::vector<CheckpointRow> rows;
  const auto add = [&](const Entry& entry, CheckpointKind kind, const std::string& stored) {
    rows.push_back({entry.seq, entry.turn, kind, stored.size(), std::string(type_of(entry.event))});
  };
  scan(log, span, [&](const Entry& entry, std::size_t) {
    add(entry, CheckpointKind::delta, serialize(encode(entry)));
    if (std::holds_alternative<TurnEnded>(entry.event)) {
      // A snapshot is only a cache, so one that is damaged is as good as none.
      static_cast<void>(damage_in([&] {
        if (const std::optional<Snapshot> snapshot = log.store->snapshot(log.id, entry.turn)) {
          add(entry, CheckpointKind::snapshot, decompress(snapshot->bytes));
        }
      }));
    }
    return true;
  });
  return {std::move(rows), span.last < log.head.seq ? std::optional(span.last) : std::nullopt};
}

// What comes between two turns leads up to the second, so a last row can be one without a reply.
Paged<TurnRow, int> list_turns(const Requester& who, const LogRequest& request) {
  const Log log = find_session(who.storage, request.session);
  const int after = static_cast<int>(request.after);
  const std::optional<Entry> end = after > 0 ? find_in_turn(log, after, TurnEnded::type) : Entry();
  Paged<TurnRow, int> page;
  Row row;
  Marker marker;
  const auto finish_row = [&] {
    row.turn = after + static_cast<int>(page.data.size()) + 1;
    page.data.push_back(std::exchange(row, {}));
  };
  scan(log, {end ? end->seq + 1 : log.head.seq + 1, log.head.seq},
       [&](const Entry& entry, std::size_t) {
         row.time = format_time(entry.time);
         row.first_seq = row.first_seq == 0 ? entry.seq : row.first_seq;
         row.last_seq = entry.seq;
         std::visit([&](const auto& event) { note(row, event); }, entry.event);
         if (std::optional<TurnMark> mark = marker.mark_of(entry.event)) {
           add_mark(row, std::move(*mark), entry.seq);
         }
         if (const auto* finished = std::get_if<CallFinished>(&entry.event)) {
           note_result(row, page.data, *finished);
         }
         if (std::holds_alternative<TurnEnded>(entry.event)) {
           if (entry.turn % turns_per_snapshot == 0) {
             add_mark(row, {MarkKind::snapshot}, entry.seq);
           }
           finish_row();
         }
         return page.data.size() < request.limit;
       });
  if (page.data.size() == request.limit) {
    page.next = page.data.back().turn;
    return page;
  }
  if (end) {
    add_unlogged_marks(row, marker, log);
  }
  if (!row.input.empty() || !row.calls.empty() || !row.marks.empty() || !row.mode.empty()) {
    row.open = true;
    finish_row();
  }
  return page;
}

FoundTurns find_turns(const Requester& who, const FindRequest& request) {
  constexpr std::size_t longest = 500;
  if (request.text.empty() || request.text.size() > longest) {
    throw bad_input("the text to find must have 1 to 500 bytes");
  }
  const Log log = find_session(who.storage, request.session);
  const std::string wanted = fold_case(request.text);
  const auto has_it = [&](const std::string& text) {
    return fold_case(unescaped(text)).find(wanted) != std::string::npos;
  };
  FoundTurns found;
  Marker marker;
  int turn = 1;
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    const std::optional<TurnMark> mark = marker.mark_of(entry.event);
    const auto texts = [&] {
      return std::visit([](const auto& e) { return texts_in(e); }, entry.event);
    };
    if ((found.turns.empty() || found.turns.back() != turn) &&
        ((mark && has_it(mark->detail)) || std::ranges::any_of(texts(), has_it))) {
      found.turns.push_back(turn);
    }
    turn += std::holds_alternative<TurnEnded>(entry.event) ? 1 : 0;
    return true;
  });
  return found;
}

TurnDiff diff_turns(const Requester& who, const DiffRequest& request) {
  const Moment before = moment_after(who, request.session, request.from);
  const Moment after = moment_after(who, request.session, request.to);
  std::vector<StepDiff> steps = differences<StepDiff>(before.steps, after.steps);
  // That a step has become ready follows from a change to another.
  std::erase_if(steps, [](const StepDiff& diff) {
    std::optional<StepView> moved = diff.from;
    if (moved && diff.to && !moved->done) {
      moved->status = diff.to->status;
    }
    return moved == diff.to;
  });
  TurnDiff diff{request.session, request.from, request.to, std::move(steps)};
  diff.variables = differences<VariableDiff>(before.variables, after.variables);
  diff.files = differences<FileDiff>(before.files, after.files);
  if (request.patch) {
    diff.patch =
        patch_between(*who.storage.store, before.files, after.files, who.storage.directory);
  }
  return diff;
}

FileView view_file(const Requester& who, const FileRequest& request) {
  const Log log = find_session(who.storage, request.session);
  const Manifest files = manifest_at(log, state_after_turn(log, request.turn).seq);
  const auto file = files.find(request.path);
  if (file == files.end()) {
    return {request.path};
  }
  const std::vector<std::string>& chunks = file->second.chunks;
  const std::string text =
      chunks.size() == 1 ? decompress(log.store->blob(chunks[0])) : file->second.target;
  const bool shown = chunks.size() <= 1 && is_utf8(text) && text.find('\0') == std::string::npos;
  return {request.path, file->second.size, shown ? std::optional(text) : std::nullopt};
}

}  // namespace perdure
