#include "checkpoints/postgres/store.hpp"

#include <algorithm>

#include "checkpoints/family.hpp"
#include "checkpoints/postgres/log.hpp"
#include "checkpoints/postgres/note_records.hpp"
#include "checkpoints/postgres/notes.hpp"
#include "checkpoints/postgres/owners.hpp"
#include "checkpoints/records.hpp"

namespace perdure {
namespace {

constexpr int batches_read_ahead = 32;

// Past the first megabyte, no further batch is sent. Nor is one that a fork's keeper has, and the
// fork does not share.
constexpr const char* select_batches = R"(
  select first, last, author, record from (
    select session, first, last, coalesce(author, session) as author, record,
           sum(length(record)) over (order by last) - length(record) as bytes_before
    from (select * from batches where session = (select keeper($1, $2, null)) and last >= $2
          order by last limit $3) following) counted
  where bytes_before < 1000000 and (first <= $2 or keeper($1, last, null) = session)
  order by last)";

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
std::vector<InboxEntry> letters_in(const Rows& rows, const std::string& session) {
  std::vector<InboxEntry> letters;
  for (int row = 0; row < rows.size() && !rows.is_null(row, 0); ++row) {
    const std::uint64_t number = rows.count(row, 0);
    letters.push_back(
        {number, std::string(without_checksum(letter_place(session, number), rows.bytes(row, 1)))});
  }
  return letters;
}

// The batches that were last fetched. A reader starts from a head, and these are never older.
struct ReadAhead {
  std::string session;
  Rows rows;
};

class PostgresStore final : public Store {
 public:
  PostgresStore(const std::string& url, const std::string& lock_file)
      : owners_(std::make_shared<Owners>(parse_address(url), lock_file)),
        client_(&owners_->client()),
        notes_(postgres_notes(*client_)) {}

  [[nodiscard]] bool is_shared() const override { return true; }

  Ownership own(const std::string& session) override {
    ahead_ = {};
    return owners_->own(session);
  }

  std::vector<Ownership> claim(const std::vector<std::string>& agents,
                               const std::set<std::string>& except, std::size_t count) override {
    ahead_ = {};
    return owners_->claim(agents, except, count);
  }

  bool is_owned(const std::string& session) override { return owners_->is_owned(session); }
  void confirm(const Ownership& owner) override { owners_->lease_of(owner); }
  int work_ready_fd() override { return owners_->bell(); }

  void commit_all(const std::vector<Write>& writes) override {
    ahead_ = {};
    Lease* lease = nullptr;
    for (const Write& write : writes) {
      lease = &owners_->lease_of(*write.owner);
    }
    if (lease == nullptr) {
      return;
    }
    const Json mail = owners_->write_under(*lease, "commit_all", commit_parameters(writes));
    for (const Write& write : writes) {
      const std::string& session = write.owner->session;
      owners_->note_mail(session, std::ranges::count(mail.items(), session, &Json::text) > 0);
    }
  }

  void remove(const Ownership& owner) override {
    ahead_ = {};
    owners_->write_under(owners_->lease_of(owner), "remove_session",
                         {owner.session, owner.epoch, name_key(session_origin(owner.session))});
  }

  bool post(const std::string& session, const InboxEntry& letter) override {
    const std::string record = with_checksum(letter_place(session, letter.number), letter.bytes);
    const bool posted =
        client_->write("post", {session, root_of(session), letter.number, record}).is_true();
    owners_->note_mail(session, true);  // Sooner than the notification could say so.
    return posted;
  }

  std::vector<InboxEntry> inbox(const Ownership& owner) override {
    owners_->lease_of(owner);
    if (!owners_->may_have_mail(owner.session)) {
      return {};
    }
    std::vector<InboxEntry> letters = letters_in(
        client_->retrying("select number, record from letters where session = $1 order by number",
                          {owner.session}),
        owner.session);
    owners_->note_mail(owner.session, !letters.empty());
    return letters;
  }

  // Ids are ASCII.
  std::vector<std::string> sessions(const std::string& prefix) override {
    return first_column(
        client_->retrying("select id from sessions where id >= $1 and id < $1 || chr(127) "
                          "and summary is not null order by id",
                          {prefix}));
  }

  std::vector<std::string> leftovers() override {
    return first_column(
        client_->retrying("select id from sessions s where summary is null "
                          "and exists (select from holds where session = s.id) order by id",
                          {}));
  }

  std::vector<Listed> recent(const Listed& after, std::size_t count) override {
    const Rows rows = client_->retrying(
        "select listed_at, id from sessions where listed_at is not null "
        "and (-listed_at, id) > (-$1::bigint, $2::text) order by -listed_at, id limit $3",
        {after.time, after.session, count});
    std::vector<Listed> found;
    found.reserve(rows.size());
    for (int row = 0; row < rows.size(); ++row) {
      found.push_back({rows.number(row, 0), std::string(rows.bytes(row, 1))});
    }
    return found;
  }

  std::optional<Head> head(const std::string& session) override {
    ahead_ = {};
    const Rows rows = client_->retrying(
        "select number, record, seq, epoch, summary, posted from sessions "
        "left join letters on session = id where id = $1 and summary is not null order by number",
        {session});
    if (rows.size() == 0) {
      return std::nullopt;
    }
    Head head{.seq = rows.count(0, 2), .epoch = rows.count(0, 3), .posted = rows.count(0, 5)};
    head.summary = without_checksum(head_place(session, head.seq), rows.bytes(0, 4));
    head.inbox = letters_in(rows, session);
    return head;
  }

  Batch batch_holding(const std::string& session, Seq seq) override {
    std::optional<Batch> batch = fetched_batch(session, seq);
    if (!batch) {
      // One who wants a single event gets a single batch, and one who reads on gets many.
      const Rows& last = ahead_.rows;
      const bool reads_on = ahead_.session == session && last.size() > 0 &&
                            span_at(last, last.size() - 1).last + 1 == seq;
      Rows rows =
          client_->retrying(select_batches, {session, seq, reads_on ? batches_read_ahead : 1});
      ahead_ = {session, std::move(rows)};
      batch = fetched_batch(session, seq);
    }
    if (!batch) {
      throw Error(Error::Kind::damaged, "a record is missing");
    }
    return std::move(*batch);
  }

  std::string blob(const std::string& hash) override {
    const std::string place = blob_place(hash);
    const Rows rows = client_->retrying("select record from blobs where hash = $1", {hash});
    if (rows.size() == 0) {
      throw Error(Error::Kind::damaged, "a blob is missing");
    }
    return std::string(without_checksum(place, rows.bytes(0, 0)));
  }

  std::optional<Snapshot> snapshot(const std::string& session, int turn) override {
    const Rows rows = client_->retrying(
        "select coalesce(author, session), record from snapshots "
        "where session = (select keeper($1, null, $2)) and turn = $2",
        {session, turn});
    if (rows.size() == 0) {
      return std::nullopt;
    }
    return Snapshot{turn, std::string(without_checksum(snapshot_place(rows.bytes(0, 0), turn),
                                                       rows.bytes(0, 1)))};
  }

  std::vector<IndexRow> read_index(const std::vector<KeyRange>& ranges) override {
    Columns bounds({SqlType::bytea, SqlType::bytea});
    for (const auto& [first, end] : ranges) {
      bounds.add({first, end});
    }
    Parameters parameters;
    bounds.move_to(parameters);
    const Rows rows = client_->retrying(
        "select key, record from unnest($1::bytea[], $2::bytea[]) with ordinality r (low, high, n) "
        "join keys on key >= low and key < high order by n, key",
        parameters);
    std::vector<IndexRow> found;
    for (int row = 0; row < rows.size(); ++row) {
      const std::string key(rows.bytes(row, 0));
      found.push_back({key, std::string(without_checksum(key, rows.bytes(row, 1)))});
    }
    return found;
  }

  bool write_index(const std::vector<IndexChange>& changes,
                   const std::string& unless_present) override {
    Parameters parameters{unless_present};
    add_changes(parameters, changes);
    return client_->write("write_keys", std::move(parameters)).is_true();
  }

  NoteStore& notes() override { return *notes_; }

 private:
  [[nodiscard]] std::optional<Batch> fetched_batch(const std::string& session, Seq seq) const {
    const Rows& rows = ahead_.rows;
    for (int row = 0; ahead_.session == session && row < rows.size(); ++row) {
      if (const Span span = span_at(rows, row); contains(span, seq)) {
        return Batch{span, std::string(without_checksum(batch_place(rows.bytes(row, 2), span),
                                                        rows.bytes(row, 3)))};
      }
    }
    return std::nullopt;
  }

  std::shared_ptr<Owners> owners_;
  Client* client_;
  std::unique_ptr<NoteStore> notes_;
  ReadAhead ahead_;
};

}  // namespace

std::unique_ptr<Store> open_postgres_store(const std::string& url, const std::string& lock_file) {
  return std::make_unique<PostgresStore>(url, lock_file);
}

}  // namespace perdure
