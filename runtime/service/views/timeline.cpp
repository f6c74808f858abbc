#include "runtime/service/views/timeline.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "checkpoints/packing.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "checkpoints/workspace/patch.hpp"
#include "runtime/loop/reasons.hpp"
#include "runtime/sessions/session_state.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct Row : TurnRow {
  std::map<std::string, std::size_t> places;  // Of its calls, by their ids.
};

void mark(Row& row, MarkKind kind, const std::string& detail) {
  constexpr std::size_t most_marks = 50;
  if (row.marks.size() < most_marks) {
    row.marks.push_back({kind, brief(detail, 200), row.last_seq});
  }
}

void add_call(Row& row, const std::string& id, const std::string& tool,
              const std::string& arguments) {
  row.places[id] = row.calls.size();
  row.calls.push_back({id, brief(tool, 64), brief(arguments, 160)});
}

void note(Row&, const auto&) {}
void note(Row& row, const StepCalled& e) {
  add_call(row, e.call, e.undo.empty() ? e.step : e.undo, e.arguments);
}
void note(Row& row, const ItemFailed& e) { mark(row, MarkKind::failure, e.reason); }
void note(Row& row, const ProgramCalled& e) { add_call(row, e.call, e.tool, e.arguments); }
void note(Row& row, const ProgramOpened& e) { row.input = brief(e.message, 300); }
void note(Row& row, const StepCompleted& e) { mark(row, MarkKind::step, e.id); }
void note(Row& row, const FellBack& e) { mark(row, MarkKind::fallback, e.reason); }
void note(Row& row, const ApprovalAsked& e) {
  if (e.hold <= Hold::answer) {
    mark(row, MarkKind::approval, describe_hold(e));
  }
}
void note(Row& row, const Elicited&) {
  mark(row, MarkKind::approval, "its server asks a question");
}
void note(Row& row, const Forked& e) { mark(row, MarkKind::fork, e.parent); }

void note(Row& row, const Imported& e) {
  mark(row, MarkKind::import, e.copy ? "a copy" : "moved here");
}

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
    call.result = brief(e.output, 160);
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

void note(Row& row, const Folded& e) {
  if (std::ranges::any_of(e.spans, [](Span span) { return span.first <= span.last; })) {
    mark(row, MarkKind::fold, e.reason);
  }
}

void note(Row& row, const Stopped& e) {
  if (e.status == Status::interrupted && e.reason.empty()) {
    mark(row, MarkKind::crash, "its process ended while it ran");
  } else if (e.status == Status::failed || e.cause == StopCause::outage) {
    mark(row, MarkKind::failure, describe_failure(e));
  }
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
         if (const auto* finished = std::get_if<CallFinished>(&entry.event)) {
           note_result(row, page.data, *finished);
         }
         if (std::holds_alternative<TurnEnded>(entry.event)) {
           if (entry.turn % turns_per_snapshot == 0) {
             mark(row, MarkKind::snapshot, {});
           }
           finish_row();
         }
         return page.data.size() < request.limit;
       });
  if (page.data.size() == request.limit) {
    page.next = page.data.back().turn;
  } else if (!row.input.empty() || !row.calls.empty() || !row.marks.empty() || !row.mode.empty()) {
    row.open = true;
    finish_row();
  }
  return page;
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
