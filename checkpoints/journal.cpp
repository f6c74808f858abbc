#include "checkpoints/journal.hpp"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/codec.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/graph_rows.hpp"
#include "checkpoints/ledger_rows.hpp"
#include "checkpoints/outbox.hpp"
#include "checkpoints/packing.hpp"
#include "checkpoints/reader.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// Small values compress best among their neighbours. Snapshots repeat theirs every ten turns, so
// there a blob pays sooner.
constexpr std::size_t event_blob_bytes = 16'384;
constexpr std::size_t snapshot_blob_bytes = 1024;
constexpr std::size_t most_pending_blob_bytes = std::size_t{8} << 20U;
constexpr std::size_t most_unsealed_bytes = std::size_t{8} << 20U;
constexpr std::size_t bytes_to_index_a_blob = 262'144;  // The pages that its keys map.

// An import's notes wait until it is trusted, and an excluded message may have become a note.
bool bears_on_notes(const Session& session, const Event& event) {
  return std::holds_alternative<Remembered>(event) || std::holds_alternative<Concluded>(event) ||
         std::holds_alternative<Excluded>(event) ||
         (!session.config.agent.memory.writes.empty() && std::holds_alternative<Trusted>(event));
}

// Whether something follows it that must not happen a second time: a call, or a bundle that runs.
bool precedes_effect(const Session& session, const Event& event) {
  if (const auto* started = std::get_if<CallStarted>(&event)) {
    return find_call(session, started->call)->effect == Effect::once;
  }
  const auto* exchanged = std::get_if<Exchanged>(&event);
  return std::holds_alternative<Moved>(event) ||
         (exchanged != nullptr && !exchanged->given.empty());
}

bool changes_agent(const Event& event) {
  const auto* listed = std::get_if<ToolsListed>(&event);
  return (listed != nullptr && listed->changed) || std::holds_alternative<AgentSet>(event) ||
         std::holds_alternative<ToolsOffered>(event) || std::holds_alternative<FellBack>(event);
}

// What the ledger may be asked about a call that ends with `event`, before that is in the store.
EarlierCall result_in(const std::string& id, const Session& session, const Event& event) {
  if (const auto* settled = std::get_if<Settled>(&event)) {
    return {id, settled->call, {}, settled->result};
  }
  const auto* finished = std::get_if<CallFinished>(&event);
  return finished == nullptr
             ? EarlierCall()
             : EarlierCall{id, finished->call, find_call(session, finished->call)->arguments,
                           finished->output};
}

}  // namespace

void compress_batches(DraftCommit& draft) {
  for (const Batch& batch : draft.plain) {
    draft.batches.push_back({batch.span, compress(batch.bytes)});
  }
  draft.plain.clear();
}

Journal::Journal(Store& store, Ownership owner, Session session)
    : store_(&store),
      owner_(std::move(owner)),
      session_(std::move(session)),
      ledger_(store, owner_.session),
      catalog_(owner_.session, session_),
      pending_{{.expected = session_.seq}},
      committed_(session_.seq),
      batched_(session_.seq),
      sealed_(session_.snapshot_point),
      taken_up_(session_.seq) {}

void Journal::rewrite(Seq stored, std::optional<Ancestry> ancestry) {
  PERDURE_CHECK(session_.seq == session_.snapshot_point);
  pending_ = {{.expected = stored, .ancestry = std::move(ancestry)}};
  committed_ = stored;
  rewriting_ = true;
  // A fork does not replay the history that it shares.
  if (pending_.ancestry && !session_.config.agent.model) {
    const auto list = [&](const Entry& entry, std::size_t) {
      list_graph(id(), entry, pending_.listings);
      return true;
    };
    scan({store_, pending_.ancestry->parent, {.seq = session_.seq}}, {1, session_.seq}, list,
         {GraphCheckpointed::type, GraphWritten::type, GraphPruned::type});
  }
  if (const Seq task = session_.conversation.first_user_message; pending_.ancestry && task > 0) {
    const Log parent{store_, pending_.ancestry->parent, {.seq = task}};
    catalog_.note_task(session_.conversation.task);
    static_cast<void>(damage_in(
        [&] { catalog_.note_task(std::get<MessageAdded>(entry_at(parent, task).event).text); }));
  }
}

Ledger Journal::ledger() {
  return {[this](const Call& call) { return ledger_.entries_for(session_, call); },
          [this](const LedgerEntry& entry) { return ledger_.look_up(entry); }};
}

void Journal::add_index_rows(const std::vector<IndexChange>& rows) {
  pending_.index.insert(pending_.index.end(), rows.begin(), rows.end());
}

bool Journal::reads_to_record(const Event& event) const {
  const int turn = session_.turn + (session_.conversation.in_turn ? 0 : 1);
  const bool seals_anothers_events = std::holds_alternative<TurnEnded>(event) &&
                                     turn % turns_per_snapshot == 0 && sealed_ < taken_up_;
  return seals_anothers_events || std::holds_alternative<Unfolded>(event);
}

Entry Journal::record(Event event, Milliseconds now) {
  std::vector<IndexChange> rows = ledger_changes(id(), session_, event);
  EarlierCall result = rows.empty() ? EarlierCall() : result_in(id(), session_, event);
  const Status before = status_of(session_);
  Entry entry = advance(session_, std::move(event), now);
  has_new_status_ = has_new_status_ || status_of(session_) != before;
  stage(entry, rows);
  if (!rows.empty()) {
    ledger_.note(entry.seq, rows, std::move(result));
  }
  if (std::holds_alternative<Unfolded>(entry.event)) {
    reload_messages();
  }
  return entry;
}

void Journal::replay(const Entry& entry) {
  std::vector<IndexChange> rows = ledger_changes(id(), session_, entry.event);
  apply_without_messages(session_, entry);
  stage(entry, rows);
  if (blob_bytes_ > most_pending_blob_bytes) {
    store_blobs();
  }
}

void Journal::add_blob(std::string hash, std::string_view content, Seq needed_by) {
  pending_.blobs.push_back({std::move(hash), compress(content)});
  note_blobs(pending_.blobs.size() - 1, needed_by > 0 ? needed_by : session_.seq + 1);
  if (blob_bytes_ > most_pending_blob_bytes) {
    store_blobs();
  }
}

void Journal::store_blobs() {
  if (!pending_.blobs.empty()) {
    store_->commit(owner_,
                   {.expected = pending_.expected, .blobs = std::exchange(pending_.blobs, {})});
    blob_bytes_ = 0;
  }
}

void Journal::note_blobs(std::size_t first, Seq needed_by) {
  for (Blob& blob : std::span(pending_.blobs).subspan(first)) {
    blob.seq = needed_by;
    blob_bytes_ += blob.bytes.size() + bytes_to_index_a_blob;
  }
}

std::vector<Entry> Journal::drain_inbox(Milliseconds now) {
  return record_inbox(store_->inbox(owner_), now);
}

std::vector<Entry> Journal::record_inbox(const std::vector<InboxEntry>& inbox, Milliseconds now) {
  std::vector<Entry> recorded;
  for (const InboxEntry& letter : inbox) {
    if (letter.number > pending_.drained) {
      pending_.drained = letter.number;
      catalog_.note_drained(letter.number);
      Event event = decode_event(parse_stored_json(letter.bytes));
      if (const Refusal refusal = validate_event(session_, event)) {
        log_warning(fmt::format("a decision ({}) came too late: {}", type_of(event), *refusal));
      } else {
        recorded.push_back(record(std::move(event), now));
      }
    }
  }
  return recorded;
}

void Journal::discard_inbox(std::uint64_t last) {
  pending_.drained = last;
  for (std::uint64_t number = 1; number <= last; ++number) {
    catalog_.note_drained(number);
  }
}

bool Journal::has_changes() const {
  return rewriting_ || session_.seq != committed_ || pending_.drained != 0;
}

void Journal::commit() {
  if (has_changes()) {
    commit_all({this});
  }
}

void Journal::commit_all(const std::vector<Journal*>& journals) {
  std::vector<Write> writes;
  for (Journal* journal : journals) {
    journal->prepare_commit();
    compress_batches(journal->pending_);
    writes.push_back({&journal->owner_, &journal->pending_});
  }
  journals.front()->store_->commit_all(writes);
  for (Journal* journal : journals) {
    journal->clear_pending();
    journal->note_committed(journal->session_.seq);
  }
}

DraftCommit Journal::take_draft() {
  prepare_commit();
  return clear_pending();
}

void Journal::note_committed(Seq last) {
  committed_ = last;
  ledger_.note_committed(last);
}

DraftCommit Journal::clear_pending() {
  blob_bytes_ = 0;
  rewriting_ = false;
  return std::exchange(pending_, {{.expected = session_.seq}});
}

void Journal::prepare_commit() {
  if (!lines_.empty()) {
    stage_batch();
  }
  pending_.agent = is_child(id()) || !runs_unattended(session_) ? "" : queue_name(session_);
  pending_.user = session_.work.user;
  pending_.runnable = is_runnable(session_);
  pending_.wake_at = wake_time(session_);
  if (std::exchange(has_new_status_, false)) {
    add_index_rows(webhook_rows(id(), session_));
  }
  const Summary summary = summary_of(session_);
  pending_.summary = serialize(encode(summary));
  std::ranges::move(catalog_.take(summary, session_.work.user),
                    std::back_inserter(pending_.listings));
}

void Journal::stage_batch() {
  unsealed_ += lines_;
  pending_.plain.push_back({{batched_ + 1, session_.seq}, std::exchange(lines_, {})});
  batched_ = session_.seq;
}

// Those that are not committed yet are too new to have been folded or excluded.
void Journal::reload_messages() {
  Window& window = session_.context.window;
  std::vector<Message> messages;
  scan_messages(open_log(*store_, id()).value(), window,
                spans_outside(window.folded, {1, committed_}), [&](Message message) {
                  messages.push_back(std::move(message));
                  return true;
                });
  std::ranges::copy_if(window.messages, std::back_inserter(messages),
                       [&](const Message& message) { return message.seq > committed_; });
  window.messages = std::move(messages);
}

// Puts the family's prefix before the keys of `ledger_rows`.
void Journal::stage(const Entry& entry, std::vector<IndexChange>& ledger_rows) {
  for (IndexChange& row : ledger_rows) {
    row.key.insert(0, ledger_.prefix(session_));
  }
  add_index_rows(ledger_rows);
  catalog_.note(session_, entry.event);
  if (changes_agent(entry.event)) {
    packed_agent_.reset();
  }
  list_graph(id(), entry, pending_.listings);
  const std::size_t first_blob = pending_.blobs.size();
  Json line = encode(entry);
  line.set("event", detach_blobs(line["event"], event_blob_bytes, pending_.blobs));
  lines_ += serialize(line) + '\n';
  pending_.has_notes = pending_.has_notes || bears_on_notes(session_, entry.event);
  pending_.precedes_effect = pending_.precedes_effect || precedes_effect(session_, entry.event);
  if (entry.seq == session_.snapshot_point) {
    stage_snapshot();
  } else if (unsealed_.size() + lines_.size() > most_unsealed_bytes) {
    // The next snapshot may be far off. These batches stay as they are.
    stage_batch();
    compress_batches(pending_);
    unsealed_.clear();
    sealed_ = batched_;
  }
  note_blobs(first_blob, entry.seq);
}

// Also seals the events since the last snapshot into one batch. Ten turns compress better together
// than commit by commit, and loading decompresses a twentieth as many records.
void Journal::stage_snapshot() {
  std::string sealed;
  for (Seq next = sealed_ + 1; next <= taken_up_;) {
    const Batch batch = store_->batch_holding(id(), next);
    sealed += decompress(batch.bytes);
    next = batch.span.last + 1;
  }
  sealed.append(std::exchange(unsealed_, {})).append(std::exchange(lines_, {}));
  compress_batches(pending_);  // An import has many snapshots in one commit.
  pending_.plain.push_back({{sealed_ + 1, session_.seq}, std::move(sealed)});
  sealed_ = batched_ = session_.seq;

  // A blob pays only if later snapshots share it, which they never do with a whole part, or with
  // the latest calls.
  const Json state = encode_without_agent(session_);
  Json snapshot = Json::Object();
  for (const auto& [name, part] : state.members()) {
    Json packed = name == "calls" ? part : detach_blobs(part, snapshot_blob_bytes, pending_.blobs);
    if (name == "config") {
      packed.set("agent", packed_agent());
    }
    snapshot.set(name, std::move(packed));
  }
  pending_.snapshots.push_back({session_.turn, compress(serialize(snapshot))});
}

// Only its largest parts get blobs of their own, so loading takes a few reads however many tools it
// has.
const Json& Journal::packed_agent() {
  if (!packed_agent_) {
    const Json parts =
        detach_blobs(encode(session_.config.agent), event_blob_bytes, pending_.blobs);
    packed_agent_ = detach_whole(parts, pending_.blobs);
  }
  return *packed_agent_;
}

}  // namespace perdure
