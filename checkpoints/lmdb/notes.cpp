#include "checkpoints/lmdb/notes.hpp"

#include "checkpoints/lmdb/postings.hpp"
#include "checkpoints/lmdb/records.hpp"
#include "checkpoints/lmdb/scope.hpp"
#include "checkpoints/lmdb/vectors.hpp"

namespace perdure {
namespace {

struct HistoryTotals {
  HistoryMark mark;
  std::uint64_t texts = 0;
  std::uint64_t length = 0;
};

std::string queue_key(const std::string& session) { return "q/" + session; }

// 0 if it is damaged. Indexing a session's notes a second time changes nothing.
std::uint64_t number_at(const Transaction& transaction, const std::string& key) {
  const Transaction::Row row{key, transaction.get(key).value_or("")};
  return is_sound(row) ? number_after("", checked(row)) : 0;
}

HistoryTotals history_totals(const Transaction& transaction, const std::string& session) {
  auto bytes = get_checked(transaction, key_of(session, "x/m"));
  if (!bytes) {
    return {};
  }
  return {{take_number(*bytes), take_number(*bytes)}, take_number(*bytes), take_number(*bytes)};
}

Census census_of(const Transaction& transaction, const std::string& prefix) {
  Census census;
  transaction.scan(prefix, [&](Transaction::Row row) { count_record(census, is_sound(row)); });
  return census;
}

void naming_notes(const std::function<void()>& work) {
  if (const Refusal damage = damage_in(work)) {
    throw Error(Error::Kind::damaged,
                "the store is damaged among its notes; see `perdure verify`: " + *damage);
  }
}

class LmdbNotes final : public NoteStore {
 public:
  explicit LmdbNotes(Database& database) : database_(&database) {}

  NoteCounts change(const NoteChange& change) override {
    NoteCounts counts;
    write([&](Transaction& transaction) {
      mark_format(transaction);
      counts = change_scope(transaction, change);
    });
    return counts;
  }

  std::size_t remove_scope(const std::string& scope) override {
    std::size_t count = 0;
    write([&](Transaction& transaction) {
      count = census_of(transaction, prefix_of(scope) + "n/").records;
      erase_scope(transaction, scope);
    });
    return count;
  }

  std::vector<Scope> scopes(const std::string& after, std::size_t count) override {
    return read([&](const Transaction& transaction) {
      std::vector<Scope> found;
      for (std::optional<Transaction::Row> row;
           found.size() < count &&
           (row = transaction.seek(totals_key(found.empty() ? after : found.back().name) + '\0',
                                   totals_key("")));) {
        const std::string key(row->key);
        found.push_back({key.substr(totals_key("").size()), number_at(transaction, key)});
      }
      return found;
    });
  }

  std::optional<Note> note(const std::string& scope, NoteNumber number) override {
    return read([&](const Transaction& transaction) {
      return read_note(transaction, prefix_of(scope), number);
    });
  }

  std::vector<Note> notes(const std::string& scope, NoteNumber after, std::size_t count) override {
    return read([&](const Transaction& transaction) {
      const std::string prefix = prefix_of(scope);
      const std::string all = prefix + "n/";
      std::vector<Note> found;
      for (std::optional<Transaction::Row> row;
           found.size() < count &&
           (row = transaction.seek(all + number_bytes(after) + '\0', all));) {
        after = number_after(all, row->key);
        found.push_back(read_note(transaction, prefix, after).value());
      }
      return found;
    });
  }

  std::map<std::string, std::string> stamps(const std::string& scope) override {
    return read(
        [&](const Transaction& transaction) { return read_stamps(transaction, prefix_of(scope)); });
  }

  Postings postings(const std::string& scope, const std::vector<std::string>& terms) override {
    return read([&](const Transaction& transaction) {
      const ScopeTotals totals = read_totals(transaction, scope);
      return Postings{totals.notes, totals.length,
                      read_postings(transaction, prefix_of(scope) + "p/", totals.last, terms)};
    });
  }

  NoteNumber embedded(const std::string& scope, const std::string& model) override {
    return read([&](const Transaction& transaction) {
      return embedded_in(transaction, prefix_of(scope), model);
    });
  }

  void add_vectors(const std::string& scope, const std::string& model, NoteNumber after,
                   const std::vector<Embedded>& vectors) override {
    write([&](Transaction& transaction) {
      add_vectors_to(transaction, prefix_of(scope), model, after, vectors);
    });
  }

  void remove_vectors(const std::string& scope) override {
    write([&](Transaction& transaction) { erase_all_vectors(transaction, prefix_of(scope)); });
  }

  void scan_vectors(const std::string& scope, const std::string& model,
                    const VectorVisitor& visit) override {
    read([&](const Transaction& transaction) {
      return scan_vectors_in(transaction, prefix_of(scope), model, visit), true;
    });
  }

  std::optional<Backlog> backlog(const std::string& after) override {
    return read([&](const Transaction& transaction) -> std::optional<Backlog> {
      const auto row = transaction.seek(queue_key(after) + '\0', queue_key(""));
      if (!row) {
        return std::nullopt;
      }
      const std::string session(row->key.substr(queue_key("").size()));
      return Backlog{session, number_at(transaction, key_of(session, "q")),
                     number_at(transaction, queue_key(session))};
    });
  }

  void work_off(const Backlog& seen, const std::vector<NoteChange>& changes, Seq indexed,
                bool finished) override {
    const std::string& session = seen.session;
    write([&](Transaction& transaction) {
      if (!transaction.get(queue_key(session)) ||
          number_at(transaction, key_of(session, "q")) != seen.indexed) {
        return;
      }
      for (const NoteChange& change : changes) {
        change_scope(transaction, change);
        transaction.put(key_of(session, "m/") + change.scope, {});
      }
      put_checked(transaction, key_of(session, "q"), number_bytes(indexed));
      if (finished && number_at(transaction, queue_key(session)) == seen.due) {
        transaction.erase(queue_key(session));
      }
    });
  }

  HistoryMark history_mark(const std::string& session) override {
    return read(
        [&](const Transaction& transaction) { return history_totals(transaction, session).mark; });
  }

  void add_history(const std::string& session, const std::vector<EventTerms>& texts,
                   HistoryMark mark) override {
    write([&](Transaction& transaction) {
      HistoryTotals totals = history_totals(transaction, session);
      PostingEdits postings(key_of(session, "x/p/"));
      for (const auto& [seq, terms] : texts) {
        postings.add(seq, terms);
        totals.length += terms.length;
      }
      postings.write(transaction);
      put_checked(transaction, key_of(session, "x/m"),
                  number_bytes(mark.indexed) + number_bytes(mark.reply) +
                      number_bytes(totals.texts + texts.size()) + number_bytes(totals.length));
    });
  }

  Postings history_postings(const std::string& session,
                            const std::vector<std::string>& terms) override {
    return read([&](const Transaction& transaction) {
      const HistoryTotals totals = history_totals(transaction, session);
      return Postings{
          totals.texts, totals.length,
          read_postings(transaction, key_of(session, "x/p/"), totals.mark.indexed, terms)};
    });
  }

  void remove_history(const std::string& session) override {
    write([&](Transaction& transaction) { erase_all(transaction, key_of(session, "x/")); });
  }

  std::vector<std::string> scope_damage(const std::string& scope) override {
    return read([&](const Transaction& transaction) {
      std::vector<std::string> damage;
      const auto check = [&](const char* part, const char* what) {
        const Census census = census_of(transaction, prefix_of(scope) + part);
        report_damage(census, what, damage);
        return census.records;
      };
      if (check("n/", "notes") != number_at(transaction, totals_key(scope))) {
        damage.emplace_back("its totals are damaged, or notes are missing");
      }
      check("i/", "ids");
      check("f/", "files");
      check("p/", "words");
      check("e/", "models");
      check("v/", "vectors");
      return damage;
    });
  }

  std::vector<std::string> session_damage(const std::string& session) override {
    return read([&](const Transaction& transaction) {
      std::vector<std::string> damage;
      if (census_of(transaction, key_of(session, "x/")).damaged > 0) {
        damage.emplace_back(
            "the index of its history is damaged; a search that meets it rebuilds it");
      }
      if (census_of(transaction, key_of(session, "q")).damaged > 0) {
        damage.emplace_back("the mark of its indexed notes is damaged; they will be indexed again");
      }
      return damage;
    });
  }

 private:
  template <class Body>
  std::invoke_result_t<Body, const Transaction&> read(const Body& body) {
    std::invoke_result_t<Body, const Transaction&> result{};
    naming_notes([&] {
      database_->read([&](const Transaction& transaction) { result = body(transaction); });
    });
    return result;
  }

  void write(const std::function<void(Transaction&)>& body) {
    naming_notes([&] { database_->write(body); });
  }

  Database* database_;
};

}  // namespace

std::unique_ptr<NoteStore> lmdb_notes(Database& database) {
  return std::make_unique<LmdbNotes>(database);
}

void queue_session(Transaction& transaction, const std::string& session, Seq seq) {
  put_checked(transaction, queue_key(session), number_bytes(seq));
}

void remove_notes_of(Transaction& transaction, const std::string& session) {
  const std::string scopes = key_of(session, "m/");
  for_each_key(transaction, scopes, [&](const std::string& key) {
    const std::string scope = key.substr(scopes.size());
    // A scope without its totals can only be removed whole.
    if (is_sound({totals_key(scope), transaction.get(totals_key(scope)).value_or("")})) {
      change_scope(transaction,
                   {.scope = scope, .origin = session_origin(session), .clears = true});
    }
  });
  transaction.erase(queue_key(session));
}

}  // namespace perdure
