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

// What the schema's function `links` gave. A session that exists is in it, if only with no parent.
using Links = std::map<std::string, Ancestry>;

Links links_in(std::string_view text) {
  Links links;
  for (const Json all = parse_stored_json(text); const Json& link : all.items()) {
    const Json::Array& parts = link.items();
    links[parts.at(0).text()] = {parts.at(1).text(),
                                 static_cast<Seq>(parts.at(2).integer().value_or(0)),
                                 static_cast<int>(parts.at(3).integer().value_or(0))};
  }
  return links;
}

// It refers to `links`.
AncestryOf ancestries_in(const Links& links) {
  return [&links](const std::string& session) {
    const auto link = links.find(session);
    return link == links.end() || link->second.parent.empty() ? std::nullopt
                                                              : std::optional(link->second);
  };
}

// Records that are stored under the id `keeper`, and the links of their reader at the same instant.
struct Fetched {
  Links links;
  std::string keeper;
  Rows rows;
};

Span span_at(const Rows& rows, int row) { return {rows.count(row, 1), rows.count(row, 2)}; }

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
      return Batch{span, std::string(without_checksum(batch_place(rows.bytes(row, 3), span),
                                                      rows.bytes(row, 4)))};
    }
  }
  return std::nullopt;
}

// The parameters of remove_session from `links_seen` to `link_turns`.
Parameters inheritance_parameters(const std::string& session, const std::string& seen) {
  Links forks = links_in(seen);
  const std::optional<Ancestry> own = ancestries_in(forks)(session);
  std::erase_if(forks, [&](const auto& link) { return link.second.parent != session; });
  const Inheritance plan = plan_inheritance(session, own, forks);
  Parameters parameters{seen, plan.heir, plan.shared, plan.shared_turn};
  add_sharing(parameters, plan.sharing);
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
                               const std::set<std::string>& except, std::size_t count,
                               const Quotas& quotas) override {
    return owners_->claim(agents, except, count, quotas);
  }

  bool take_place(const Ownership& owner, const Quota& quota, const std::string& user) override {
    return owners_->take_place(owner, quota, user);
  }

  void leave_place(const Ownership& owner) override {
    owners_->write_under(*owners_->lease_of(owner), "leave_place", {owner.session, owner.epoch});
  }

  int work_ready_fd() override { return owners_->work_ready_fd(); }

  bool post(const std::string& session, const InboxEntry& entry,
            const std::vector<SessionListing>& listings) override {
    const std::string record = with_checksum(inbox_place(session, entry.number), entry.bytes);
    Parameters parameters{session, root_of(session), entry.number, record};
    add_listings(parameters, listings);
    const bool posted = client_->write("post", std::move(parameters)).is_true();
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
    Json mail;
    while (mail.is_null()) {
      Parameters parameters = commit_parameters(writes);
      add_forks(parameters, writes);
      mail = owners_->write_under(*lease, "commit_all", std::move(parameters));
    }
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
                  const std::string links(client_->read("links", {session, true}).bytes(0, 0));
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
    const auto slot = fetched_.try_emplace(session, std::make_shared<Fetched>()).first->second;
    Fetched fetched = *slot;
    lock.unlock();
    const auto keeper_by = [&](const Links& links) {
      return keeper_of_event(ancestries_in(links), session, seq);
    };
    std::optional<Batch> batch =
        keeper_by(fetched.links) == fetched.keeper ? batch_in(fetched.rows, seq) : std::nullopt;
    if (!batch) {
      // One who wants a single event gets a single batch, and one who reads on gets many.
      const int count = fetched.rows.size();
      const bool reads_on = count > 0 && span_at(fetched.rows, count - 1).last + 1 == seq;
      fetched = fetch("batches", session, {seq, reads_on ? batches_read_ahead : 1}, keeper_by,
                      fetched.links);
      batch = batch_in(fetched.rows, seq);
      const std::scoped_lock keeping(mutex_);
      *slot = std::move(fetched);
    }
    if (!batch) {
      throw Error(Error::Kind::damaged, "a record is missing");
    }
    return std::move(*batch);
  }

  std::optional<Snapshot> snapshot(const std::string& session, int turn) override {
    const auto keeper_by = [&](const Links& links) {
      return keeper_of_snapshot(ancestries_in(links), session, turn);
    };
    const Rows rows = fetch("snapshot", session, {turn}, keeper_by).rows;
    if (rows.is_null(0, 2)) {
      return std::nullopt;
    }
    return Snapshot{turn, std::string(without_checksum(snapshot_place(rows.bytes(0, 1), turn),
                                                       rows.bytes(0, 2)))};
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

  std::vector<IndexRow> read_listings(const std::vector<KeyRange>& ranges,
                                      std::size_t limit) override {
    Columns bounds({SqlType::bytea, SqlType::bytea});
    for (const auto& [first, end] : ranges) {
      bounds.add({first, end});
    }
    Parameters parameters;
    bounds.move_to(parameters);
    parameters.emplace_back(limit);
    const Rows rows = client_->read("keys", parameters);
    std::vector<IndexRow> found;
    found.reserve(rows.size());
    for (int row = 0; row < rows.size(); ++row) {
      const std::string_view key = rows.bytes(row, 0);
      found.push_back({std::string(key), std::string(without_checksum(key, rows.bytes(row, 1)))});
    }
    return found;
  }

  bool write_listings(const std::vector<SessionListing>& listings,
                      const std::string& unless_present) override {
    Parameters parameters{unless_present};
    add_listings(parameters, listings);
    return client_->write("write_listings", std::move(parameters)).is_true();
  }

  NoteStore& notes() override { return *notes_; }

 private:
  // Runs a statement on the records of the keeper that `keeper_by` names. It takes another round
  // trip only if the links that come with the records name another keeper than `known` did.
  Fetched fetch(std::string_view statement, const std::string& session, const Parameters& rest,
                const std::function<std::string(const Links&)>& keeper_by,
                const Links& known = {}) {
    Fetched fetched{known};
    do {
      fetched.keeper = keeper_by(fetched.links);
      Parameters parameters{session, fetched.keeper};
      parameters.insert(parameters.end(), rest.begin(), rest.end());
      fetched.rows = client_->read(statement, parameters);
      fetched.links = links_in(fetched.rows.bytes(0, 0));
    } while (keeper_by(fetched.links) != fetched.keeper);
    return fetched;
  }

  // The parameters of commit_all from `parents` on. Only a commit that creates a fork reads links.
  void add_forks(Parameters& parameters, const std::vector<Write>& writes) {
    Columns parents({SqlType::text, SqlType::text});
    Sharing all;
    for (const auto& [owner, commit] : writes) {
      if (const std::optional<Ancestry>& fork = commit->ancestry) {
        const std::string seen(client_->read("links", {fork->parent, false}).bytes(0, 0));
        const Links links = links_in(seen);
        Sharing plan =
            plan_fork(ancestries_in(links), owner->session, *fork, links.contains(fork->parent));
        parents.add({fork->parent, seen});
        all.holds.insert(all.holds.end(), plan.holds.begin(), plan.holds.end());
        all.links.merge(plan.links);
      }
    }
    parents.move_to(parameters);
    add_sharing(parameters, all);
  }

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
  std::map<std::string, std::shared_ptr<Fetched>> fetched_;
};

}  // namespace

std::unique_ptr<Store> open_postgres_store(const std::string& url, const std::string& lock_file,
                                           const TermsOf& terms_of) {
  return std::make_unique<PostgresStore>(url, lock_file, terms_of);
}

}  // namespace perdure
