#include "checkpoints/postgres/store.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "checkpoints/family.hpp"
#include "checkpoints/forks.hpp"
#include "checkpoints/notes/notes.hpp"
#include "checkpoints/postgres/keys.hpp"
#include "checkpoints/postgres/log.hpp"
#include "checkpoints/postgres/owners.hpp"

namespace perdure {
namespace {

constexpr int batches_read_ahead = 32;
constexpr std::size_t sessions_read_ahead = 8;

Span span_at(const Rows& rows, int row) { return {rows.count(row, 0), rows.count(row, 1)}; }

std::vector<std::string> first_column(const Rows& rows) {
  std::vector<std::string> texts;
  texts.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) {
    texts.emplace_back(rows.bytes(row, 0));
  }
  return texts;
}

// From the first two columns.
std::vector<InboxEntry> entries_in(const Rows& rows, const std::string& session) {
  std::vector<InboxEntry> entries;
  for (int row = 0; row < rows.size() && !rows.is_null(row, 0); ++row) {
    const std::uint64_t number = rows.count(row, 0);
    entries.push_back(
        {number, std::string(without_checksum(inbox_place(session, number), rows.bytes(row, 1)))});
  }
  return entries;
}

std::optional<Batch> batch_in(const Rows& rows, Seq seq) {
  for (int row = 0; row < rows.size(); ++row) {
    if (const Span span = span_at(rows, row); contains(span, seq)) {
      return Batch{span, std::string(without_checksum(batch_place(rows.bytes(row, 2), span),
                                                      rows.bytes(row, 3)))};
    }
  }
  return std::nullopt;
}

// The parameters of remove_session from `links_seen` to `fork_turns`.
Parameters inheritance_parameters(const std::string& session, const std::string& links) {
  std::optional<Ancestry> own;
  std::map<std::string, Ancestry> forks;
  for (const Json all = parse_stored_json(links); const Json& link : all.items()) {
    const Json::Array& parts = link.items();
    Ancestry& ancestry = parts.at(0).text() == session ? own.emplace() : forks[parts.at(0).text()];
    ancestry = {parts.at(1).text(), static_cast<Seq>(parts.at(2).integer().value()),
                static_cast<int>(parts.at(3).integer().value())};
  }
  const Inheritance plan = plan_inheritance(own, forks);
  Columns columns({SqlType::text, SqlType::text, SqlType::bigint, SqlType::bigint});
  for (const auto& [fork, ancestry] : plan.links) {
    columns.add({fork, ancestry.parent, ancestry.shared, ancestry.shared_turn});
  }
  Parameters parameters{links, plan.heir, plan.shared, plan.shared_turn};
  columns.move_to(parameters);
  return parameters;
}

class PostgresStore final : public Store {
 public:
  PostgresStore(const std::string& url, const std::string& lock_file, const TermsOf& terms_of)
      : owners_(std::make_shared<Owners>(parse_address(url), lock_file, terms_of)),
        client_(&owners_->client()),
        keys_([this](const Parameters& ranges) { return client_->read("keys", ranges); },
              [this](const Parameters& keys) {
                return client_->write("write_keys", keys).is_true();
              }),
        notes_(notes_on(keys_)) {}

  Ownership own(const std::string& session) override { return owners_->own(session); }
  bool is_owned(const std::string& session) override { return owners_->is_owned(session); }
  [[nodiscard]] bool is_shared() const override { return true; }
  void confirm(const Ownership& owner) override { owners_->lease_of(owner); }

  std::vector<Ownership> claim(const std::vector<std::string>& agents,
                               const std::set<std::string>& except, std::size_t count) override {
    return owners_->claim(agents, except, count);
  }

  int work_ready_fd() override { return owners_->work_ready_fd(); }

  bool post(const std::string& session, const InboxEntry& entry) override {
    const std::string record = with_checksum(inbox_place(session, entry.number), entry.bytes);
    const bool posted =
        client_->write("post", {session, root_of(session), entry.number, record}).is_true();
    owners_->note_mail(session, true, 0);  // Sooner than the notification could say so.
    return posted;
  }

  bool may_have_mail(const Ownership& owner) override {
    return owners_->may_have_mail(owner.session);
  }

  std::vector<InboxEntry> inbox(const Ownership& owner) override {
    confirm(owner);
    if (!may_have_mail(owner)) {
      return {};
    }
    const std::uint64_t asked_at = owners_->mail_count();
    const Rows rows = client_->read("inbox", {owner.session});
    owners_->note_mail(owner.session, rows.size() > 0, asked_at);
    return entries_in(rows, owner.session);
  }

  void commit_all(const std::vector<Write>& writes) override {
    std::shared_ptr<Lease> lease;
    for (const Write& write : writes) {
      lease = owners_->lease_of(*write.owner);
    }
    if (!lease) {
      return;
    }
    const std::uint64_t asked_at = owners_->mail_count();
    const Json mail = owners_->write_under(*lease, "commit_all", commit_parameters(writes));
    for (const Write& write : writes) {
      const std::string& session = write.owner->session;
      forget_batches(session);
      owners_->note_mail(session, std::ranges::count(mail.items(), session, &Json::text) > 0,
                         asked_at);
    }
  }

  void remove(const Ownership& owner) override {
    const std::string& session = owner.session;
    const std::shared_ptr<Lease> lease = owners_->lease_of(owner);
    keys_.write([&](Transaction& transaction) { remove_notes_of(transaction, session); },
                [&](const Parameters& keys) {
                  const std::string links(client_->read("fork_links", {session}).bytes(0, 0));
                  Parameters all = inheritance_parameters(session, links);
                  all.insert(all.begin(), {session, owner.epoch});
                  all.insert(all.end(), keys.begin(), keys.end());
                  return owners_->write_under(*lease, "remove_session", std::move(all)).is_true();
                });
    forget_batches(session);
  }

  std::vector<std::string> sessions(const std::string& prefix) override {
    return first_column(client_->read("sessions", {prefix}));
  }

  std::vector<Listed> recent(const Listed& after, std::size_t count) override {
    const Rows rows = client_->read("recent", {after.time, after.session, count});
    std::vector<Listed> found;
    found.reserve(rows.size());
    for (int row = 0; row < rows.size(); ++row) {
      found.push_back({rows.number(row, 0), std::string(rows.bytes(row, 1))});
    }
    return found;
  }

  std::vector<std::string> leftovers() override {
    return first_column(client_->read("leftovers", {}));
  }

  std::optional<Head> head(const std::string& session) override {
    const Rows rows = client_->read("head", {session});
    forget_batches(session);
    if (rows.size() == 0) {
      return std::nullopt;
    }
    Head head{.seq = rows.count(0, 2), .epoch = rows.count(0, 3), .posted = rows.count(0, 5)};
    head.summary = without_checksum(head_place(session, head.seq), rows.bytes(0, 4));
    head.inbox = entries_in(rows, session);
    return head;
  }

  Batch batch_holding(const std::string& session, Seq seq) override {
    std::unique_lock lock(mutex_);
    if (fetched_.size() >= sessions_read_ahead && !fetched_.contains(session)) {
      fetched_.clear();
    }
    const auto slot = fetched_.try_emplace(session, std::make_shared<Rows>()).first->second;
    Rows rows = *slot;
    lock.unlock();
    std::optional<Batch> batch = batch_in(rows, seq);
    if (!batch) {
      // One who wants a single event gets a single batch, and one who reads on gets many.
      const bool reads_on = rows.size() > 0 && span_at(rows, rows.size() - 1).last + 1 == seq;
      rows = client_->read("batches", {session, seq, reads_on ? batches_read_ahead : 1});
      batch = batch_in(rows, seq);
      const std::scoped_lock keeping(mutex_);
      *slot = rows;
    }
    if (!batch) {
      throw Error(Error::Kind::damaged, "a record is missing");
    }
    return std::move(*batch);
  }

  std::optional<Snapshot> snapshot(const std::string& session, int turn) override {
    const Rows rows = client_->read("snapshot", {session, turn});
    if (rows.size() == 0) {
      return std::nullopt;
    }
    return Snapshot{turn, std::string(without_checksum(snapshot_place(rows.bytes(0, 0), turn),
                                                       rows.bytes(0, 1)))};
  }

  std::string blob(const std::string& hash) override {
    const std::string place = blob_place(hash);
    const Rows rows = client_->read("blob", {hash});
    if (rows.size() == 0) {
      throw Error(Error::Kind::damaged, "a blob is missing");
    }
    return std::string(without_checksum(place, rows.bytes(0, 0)));
  }

  std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) override {
    return keys_.query([&](const Transaction& transaction) {
      transaction.prefetch(ranges);
      std::vector<IndexRow> found;
      for (const KeyRange& range : ranges) {
        for (const Row& row : transaction.rows(range)) {
          found.push_back({std::string(row.key), std::string(checked(row))});
        }
      }
      return found;
    });
  }

  bool write_index(const std::vector<IndexChange>& changes,
                   const std::string& unless_present) override {
    bool is_absent = true;
    keys_.write([&](Transaction& transaction) {
      if (!unless_present.empty()) {
        transaction.watch({unless_present});
        is_absent = !transaction.get(unless_present);
      }
      for (auto change = changes.begin(); is_absent && change != changes.end(); ++change) {
        if (change->value) {
          put_checked(transaction, change->key, *change->value);
        } else {
          transaction.erase(change->key);
        }
      }
    });
    return is_absent;
  }

  NoteStore& notes() override { return *notes_; }

 private:
  // A fetch that is under way then fills a slot that nobody looks at.
  void forget_batches(const std::string& session) {
    const std::scoped_lock lock(mutex_);
    fetched_.erase(session);
  }

  std::shared_ptr<Owners> owners_;
  Client* client_;
  RemoteKeys keys_;
  std::unique_ptr<NoteStore> notes_;

  // The batches that were last fetched, by session. A reader starts from a head, and these are
  // never older.
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Rows>> fetched_;
};

}  // namespace

std::unique_ptr<Store> open_postgres_store(const std::string& url, const std::string& lock_file,
                                           const TermsOf& terms_of) {
  return std::make_unique<PostgresStore>(url, lock_file, terms_of);
}

}  // namespace perdure
