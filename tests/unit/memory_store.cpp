#include "memory_store.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "checkpoints/family.hpp"
#include "checkpoints/note_store.hpp"
#include "support/error.hpp"

namespace perdure {
namespace {

class HistoryIndexes final : public NoteStore {
 public:
  HistoryMark history_mark(const std::string& session) override { return indexes_[session].mark; }

  void add_history(const std::string& session, const std::vector<EventTerms>& texts,
                   HistoryMark mark) override {
    Index& index = indexes_[session];
    index.mark = mark;
    index.texts.insert(index.texts.end(), texts.begin(), texts.end());
  }

  Postings history_postings(const std::string& session,
                            const std::vector<std::string>& terms) override {
    Postings found;
    found.lists.resize(terms.size());
    for (const auto& [seq, text] : indexes_[session].texts) {
      ++found.texts;
      found.length += text.length;
      for (std::size_t term = 0; term < terms.size(); ++term) {
        if (const auto count = text.counts.find(terms[term]); count != text.counts.end()) {
          found.lists[term].push_back(
              {seq, static_cast<std::uint16_t>(std::min<std::uint32_t>(text.length, UINT16_MAX)),
               static_cast<std::uint8_t>(std::min<std::uint32_t>(count->second, UINT8_MAX))});
        }
      }
    }
    return found;
  }

  void remove_history(const std::string& session) override { indexes_.erase(session); }
  std::vector<std::string> session_damage(const std::string&) override { return {}; }

  NoteCounts change(const NoteChange&) override { refuse(); }
  std::size_t remove_scope(const std::string&) override { refuse(); }
  std::vector<Scope> scopes(const std::string&, std::size_t) override { refuse(); }
  std::optional<Note> note(const std::string&, NoteNumber) override { refuse(); }
  std::vector<Note> notes(const std::string&, NoteNumber, std::size_t) override { refuse(); }
  std::map<std::string, std::string> stamps(const std::string&) override { refuse(); }
  Postings postings(const std::string&, const std::vector<std::string>&) override { refuse(); }
  NoteNumber embedded(const std::string&, const std::string&) override { refuse(); }
  void add_vectors(const std::string&, const std::string&, NoteNumber,
                   const std::vector<Embedded>&) override {
    refuse();
  }
  void remove_vectors(const std::string&) override { refuse(); }
  void scan_vectors(const std::string&, const std::string&, const VectorVisitor&) override {
    refuse();
  }
  std::optional<Backlog> backlog(const std::string&) override { refuse(); }
  void work_off(const Backlog&, const std::vector<NoteChange>&, Seq, bool) override { refuse(); }
  std::vector<std::string> scope_damage(const std::string&) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw bad_input("this store keeps no long-term notes"); }

  struct Index {
    HistoryMark mark;
    std::vector<EventTerms> texts;
  };
  std::map<std::string, Index> indexes_;
};

// All that is stored under one id. A fork has its own copy of what it shares.
struct Records {
  std::optional<Head> head;
  std::map<Seq, Batch> batches;  // By their last event.
  std::map<int, std::string> snapshots;
  std::map<std::string, Blob> blobs;  // By hash.
  std::optional<Milliseconds> listed_at;
  std::string agent;
  std::uint64_t wake_count = 0;
  bool claimable = false;
};

class MemoryStore final : public Store {
 public:
  Ownership own(const std::string& session) override {
    if (is_owned(session)) {
      throw Error(Error::Kind::owned, "session " + session + " is busy");
    }
    const Records& records = records_of(session);
    Ownership owner{session, records.head ? records.head->epoch + 1 : 1, std::make_shared<int>(),
                    records.wake_count};
    locks_[session] = owner.lock;
    return owner;
  }

  bool is_owned(const std::string& session) override { return !locks_[session].expired(); }

  std::vector<Ownership> claim(const std::vector<std::string>& agents,
                               const std::set<std::string>& except, std::size_t count) override {
    std::vector<Ownership> owners;
    for (const auto& [id, records] : sessions_) {
      if (owners.size() < count && records.claimable && !except.contains(id) && !is_owned(id) &&
          std::ranges::count(agents, records.agent) > 0) {
        owners.push_back(own(id));
      }
    }
    return owners;
  }

  [[nodiscard]] bool is_shared() const override { return false; }
  void confirm(const Ownership&) override {}
  int work_ready_fd() override { return -1; }

  std::vector<InboxEntry> inbox(const Ownership& owner) override {
    const std::optional<Head>& head = records_of(owner.session).head;
    return head ? head->inbox : std::vector<InboxEntry>();
  }

  void commit_all(const std::vector<Write>& writes) override {
    for (const auto& [owner, commit] : writes) {
      const std::optional<Head>& head = records_of(owner->session).head;
      if (head ? head->epoch > owner->epoch || head->seq != commit->expected
               : commit->expected != 0) {
        throw Error(Error::Kind::owned, "another process took session " + owner->session + " over");
      }
      if (commit->ancestry && !records_of(commit->ancestry->parent).head) {
        throw bad_input("session " + commit->ancestry->parent + " was deleted");
      }
    }
    for (const auto& [owner, commit] : writes) {
      write(*owner, *commit);
    }
  }

  void remove(const Ownership& owner) override {
    sessions_.erase(owner.session);
    notes_.remove_history(owner.session);
  }

  bool post(const std::string& session, const InboxEntry& letter) override {
    if (const std::optional<Head>& head = records_of(session).head;
        !head || letter.number != head->posted + 1) {
      return false;
    }
    Head& head = *sessions_.at(session).head;
    head.posted = letter.number;
    head.inbox.push_back(letter);
    if (const std::string root = root_of(session); !records_of(root).agent.empty()) {
      ++sessions_.at(root).wake_count;
      sessions_.at(root).claimable = true;
    }
    return true;
  }

  std::vector<std::string> sessions(const std::string& prefix) override {
    std::vector<std::string> ids;
    for (const auto& [id, records] : sessions_) {
      if (records.head && id.starts_with(prefix)) {
        ids.push_back(id);
      }
    }
    return ids;
  }

  std::vector<Listed> recent(const Listed& after, std::size_t count) override {
    const auto precedes = [](const Listed& one, const Listed& other) {
      return std::tie(other.time, one.session) < std::tie(one.time, other.session);
    };
    std::vector<Listed> found;
    for (const auto& [id, records] : sessions_) {
      if (records.listed_at && precedes(after, {*records.listed_at, id})) {
        found.push_back({*records.listed_at, id});
      }
    }
    std::ranges::sort(found, precedes);
    found.resize(std::min(count, found.size()));
    return found;
  }

  std::vector<std::string> leftovers() override {
    std::vector<std::string> ids;
    for (const auto& [id, records] : sessions_) {
      if (!records.head) {
        ids.push_back(id);
      }
    }
    return ids;
  }

  std::optional<Head> head(const std::string& session) override { return records_of(session).head; }

  Batch batch_holding(const std::string& session, Seq seq) override {
    const std::map<Seq, Batch>& batches = records_of(session).batches;
    const auto found = batches.lower_bound(seq);
    if (found == batches.end() || !contains(found->second.span, seq)) {
      throw Error(Error::Kind::damaged, "a record is missing");
    }
    return found->second;
  }

  std::string blob(const std::string& hash) override {
    for (const auto& [id, records] : sessions_) {
      if (const auto found = records.blobs.find(hash); found != records.blobs.end()) {
        return found->second.bytes;
      }
    }
    throw Error(Error::Kind::damaged, "a blob is missing, or its name is not a hash");
  }

  std::optional<Snapshot> snapshot(const std::string& session, int turn) override {
    const std::map<int, std::string>& snapshots = records_of(session).snapshots;
    return snapshots.contains(turn) ? std::optional(Snapshot{turn, snapshots.at(turn)})
                                    : std::nullopt;
  }

  std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) override {
    std::vector<IndexRow> rows;
    for (const auto& [first, end] : ranges) {
      for (auto row = index_.lower_bound(first); row != index_.end() && row->first < end; ++row) {
        rows.push_back({row->first, row->second});
      }
    }
    return rows;
  }

  bool write_index(const std::vector<IndexChange>& changes,
                   const std::string& unless_present) override {
    if (index_.contains(unless_present)) {
      return false;
    }
    for (const auto& [key, value] : changes) {
      if (value) {
        index_[key] = *value;
      } else {
        index_.erase(key);
      }
    }
    return true;
  }

  NoteStore& notes() override { return notes_; }

 private:
  [[nodiscard]] const Records& records_of(const std::string& session) const {
    static const Records none;
    const auto found = sessions_.find(session);
    return found != sessions_.end() ? found->second : none;
  }

  static void hold(Records& records, const Blob& blob) {
    Blob& held = records.blobs.try_emplace(blob.hash, blob).first->second;
    held.seq = std::min(held.seq, blob.seq);
  }

  void inherit(Records& fork, const Ancestry& ancestry) const {
    const Records& parent = records_of(ancestry.parent);
    fork.batches = {parent.batches.begin(), parent.batches.upper_bound(ancestry.shared)};
    fork.snapshots = {parent.snapshots.begin(), parent.snapshots.upper_bound(ancestry.shared_turn)};
    for (const auto& [hash, blob] : parent.blobs) {
      if (blob.seq <= ancestry.forked_at) {
        hold(fork, blob);
      }
    }
  }

  void write(const Ownership& owner, const Commit& commit) {
    write_index(commit.index, {});
    Records& records = sessions_[owner.session];
    for (const Blob& blob : commit.blobs) {
      hold(records, blob);
    }
    if (commit.summary.empty()) {
      return;
    }
    if (commit.ancestry) {
      inherit(records, *commit.ancestry);
    }
    Head& head = records.head ? *records.head : records.head.emplace();
    head.epoch = owner.epoch;
    head.summary = commit.summary;
    std::erase_if(head.inbox,
                  [&](const InboxEntry& letter) { return letter.number <= commit.drained; });
    for (const Batch& batch : commit.batches) {
      records.batches.erase(records.batches.lower_bound(batch.span.first), records.batches.end());
      records.batches[batch.span.last] = batch;
      head.seq = batch.span.last;
    }
    for (const auto& [turn, bytes] : commit.snapshots) {
      records.snapshots[turn] = bytes;
    }
    records.listed_at = commit.listed_at ? commit.listed_at : records.listed_at;
    records.agent = commit.agent;
    records.claimable =
        !commit.agent.empty() && (commit.runnable || records.wake_count > owner.wake_count);
  }

  std::map<std::string, Records> sessions_;
  std::map<std::string, std::weak_ptr<void>> locks_;
  std::map<std::string, std::string> index_;
  HistoryIndexes notes_;
};

}  // namespace

std::unique_ptr<Store> memory_store() { return std::make_unique<MemoryStore>(); }

}  // namespace perdure
