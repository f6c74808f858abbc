#include "checkpoints/ledger_index.hpp"

#include <algorithm>
#include <map>

#include "checkpoints/family.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/reader.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

// Nobody can settle it any more, as its session is gone or its subagent is over. It may have
// succeeded, and not in a way that the asking session knows of.
LedgerEntry abandoned(LedgerEntry entry) {
  entry.state = EntryState::succeeded;
  entry.other_branch = true;
  return entry;
}

// The latest word of a person on the call, also if no owner has recorded it yet.
bool is_settled_as_not_happened(const Log& log, const std::string& call) {
  bool found = false;
  const auto note = [&](const Event& event) {
    if (const auto* settled = std::get_if<Settled>(&event);
        settled != nullptr && settled->call == call) {
      found = !settled->happened;
    }
  };
  scan(log, {1, log.head.seq},
       [&](const Entry& entry, std::size_t) { return note(entry.event), true; }, {Settled::type});
  std::ranges::for_each(inbox_events(log), note);
  return found;
}

// A row only says that a call of another session was open at that one's last commit. Its owner may
// have died since, or a person may have settled it. Nothing if it is known not to have acted.
std::optional<LedgerEntry> as_it_stands(Store& store, LedgerEntry entry) {
  const std::string root_id = root_of(entry.session);
  const std::optional<Log> root_log = root_id.empty() ? std::nullopt : open_log(store, root_id);
  if (!root_log) {
    return abandoned(std::move(entry));
  }
  const std::string root_call = root_call_of(entry);
  Session session = current_state(*root_log);
  if (find_in_doubt(session, root_call) != nullptr) {
    entry.call = root_call;  // This is the one that a person can settle.
    entry.state = EntryState::in_doubt;
    return entry;
  }
  const Call* call = find_call(session, root_call);
  if (call == nullptr) {
    return is_settled_as_not_happened(*root_log, root_call)
               ? std::nullopt
               : std::optional(abandoned(std::move(entry)));
  }
  if (const auto log = is_child(entry.session) ? open_log(store, entry.session) : std::nullopt) {
    session = current_state(*log);
    call = find_call(session, entry.call);
  }
  if (call != nullptr && call->settled_result) {
    return abandoned(std::move(entry));
  }
  if (call != nullptr && call->state == CallState::proposed && call->veto == Veto::none) {
    entry.state = EntryState::in_doubt;
    return is_half_done(*call) ? std::optional(std::move(entry)) : std::nullopt;
  }
  const bool is_attended =
      call != nullptr && call->state != CallState::waiting && status_of(session) == Status::running;
  entry.state = is_attended ? EntryState::running : EntryState::in_doubt;
  return entry;
}

std::optional<EarlierCall> read_call(Store& store, const std::string& id,
                                     const LedgerEntry& entry) {
  const std::optional<Log> log = open_log(store, id);
  if (!log || entry.ref == 0 || entry.ref > log->head.seq) {
    return std::nullopt;
  }
  Entry result = entry_at(*log, entry.ref);
  if (auto* settled = std::get_if<Settled>(&result.event);
      settled != nullptr && settled->call == entry.call) {
    return EarlierCall{id, entry.call, {}, std::move(settled->result)};
  }
  auto* finished = std::get_if<CallFinished>(&result.event);
  if (finished == nullptr || finished->call != entry.call) {
    return std::nullopt;
  }
  EarlierCall earlier{id, entry.call, {}, std::move(finished->output)};
  if (entry.state == EntryState::failed) {
    earlier.arguments =
        find_call(load_state(*log, entry.ref - 1, result.turn), entry.call)->arguments;
  }
  return earlier;
}

}  // namespace

const Session* LedgerIndex::root(const Session* session) {
  if (is_child(id_) && !root_) {
    const std::optional<Log> log = open_log(*store_, root_of(id_));
    root_ = log ? current_state(*log) : Session();
  }
  return root_ ? &*root_ : session;
}

std::string LedgerIndex::prefix(const Session& session) {
  return family_prefix(root(&session)->provenance.family);
}

void LedgerIndex::note(Seq seq, const std::vector<IndexChange>& changes, EarlierCall call) {
  uncommitted_.push_back({seq, changes, std::move(call)});
}

void LedgerIndex::note_committed(Seq last) {
  std::erase_if(uncommitted_, [&](const Uncommitted& event) { return event.seq <= last; });
}

std::vector<IndexRow> LedgerIndex::read(const std::vector<KeyRange>& ranges) {
  if (!is_complete_) {
    ensure_ledger(*store_);
    is_complete_ = true;
  }
  std::map<std::string, std::optional<std::string>> rows;
  for (auto& [key, value] : store_->read_index(ranges)) {
    rows.emplace(std::move(key), std::move(value));
  }
  for (const Uncommitted& event : uncommitted_) {
    for (const IndexChange& change : event.changes) {
      if (std::ranges::any_of(ranges, [&](const KeyRange& range) {
            return range.first <= change.key && change.key < range.end;
          })) {
        rows[change.key] = change.value;
      }
    }
  }
  std::vector<IndexRow> present;
  for (auto& [key, value] : rows) {
    if (value) {
      present.push_back({key, std::move(*value)});
    }
  }
  return present;
}

// It takes one read, unless the tool may have been renamed.
std::vector<LedgerEntry> LedgerIndex::stored_entries(const Session& session, const Call& call) {
  const std::string& family = root(&session)->provenance.family;
  const Tool& tool = *find_tool(session.config.agent, call.tool);
  const Fingerprint arguments = fingerprint_of(&tool, call.arguments);
  const KeyRange remarked = remarks_of(family);
  std::vector<KeyRange> ranges = ledger_ranges(family, checksum(tool.name), tool, arguments);
  if (!is_built_in(&tool)) {
    ranges.push_back(remarked);
  }
  std::vector<IndexRow> remarks;
  std::vector<LedgerEntry> entries;
  for (IndexRow& row : read(ranges)) {
    if (row.key >= remarked.first) {
      remarks.push_back(std::move(row));
    } else {
      entries.push_back(entry_in(row.value));
    }
  }
  for (const std::uint64_t name : former_names(remarks, id_, session.config.agent, tool)) {
    for (const IndexRow& row : read(ledger_ranges(family, name, tool, arguments))) {
      entries.emplace_back(entry_in(row.value)).is_renamed = true;
    }
  }
  for (LedgerEntry& entry : entries) {
    add_remarks(entry, remarks);
  }
  return entries;
}

std::vector<LedgerEntry> LedgerIndex::entries_for(const Session& session, const Call& call) {
  const Session& top = *root(&session);
  const Tool& tool = *find_tool(session.config.agent, call.tool);
  std::vector<LedgerEntry> entries;
  for (LedgerEntry& entry : stored_entries(session, call)) {
    const bool is_open = entry.state == EntryState::running;
    const bool is_inherited = is_own_call(top.provenance, root_call_of(entry));
    // A copy has the same open calls as its source, which may have run them since.
    entry.other_branch = !is_inherited || entry.call == call.id;
    entry.has_other_files = top.config.workspace.named;
    entry.is_own = is_child(id_) ? entry.session == id_ : is_inherited && !is_child(entry.session);
    if (!is_open) {
      entries.push_back(std::move(entry));
      continue;
    }
    // The state of a root tells of its own calls, and no call repeats one that it is a part of.
    const bool is_known = entry.session == id_ || (is_inherited && !is_child(entry.session)) ||
                          (id_ + ':').starts_with(child_id(entry.session, entry.call) + ':');
    if (auto open = is_known ? std::nullopt : as_it_stands(*store_, std::move(entry))) {
      entries.push_back(std::move(*open));
    }
  }
  for (const Call& doubt : top.calls.in_doubt) {
    if (is_child(id_) && doubt.tool == call.tool) {
      entries.push_back(
          {root_of(id_), doubt.id, EntryState::in_doubt, fingerprint_of(&tool, doubt.arguments)});
    }
  }
  return entries;
}

// The session's own logs come first, as it may have inherited the entry from one that is gone.
std::optional<EarlierCall> LedgerIndex::look_up(const LedgerEntry& entry) const {
  const auto fresh = std::ranges::find(uncommitted_, entry.ref, &Uncommitted::seq);
  if (entry.session == id_ && fresh != uncommitted_.end()) {
    return fresh->call;
  }
  const std::string root_id = root_of(entry.session);
  std::optional<EarlierCall> earlier =
      read_call(*store_, root_of(id_) + entry.session.substr(root_id.size()), entry);
  return earlier || root_id.empty() ? earlier : read_call(*store_, entry.session, entry);
}

}  // namespace perdure
