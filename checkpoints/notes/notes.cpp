#include "checkpoints/notes/notes.hpp"

#include <fmt/format.h>

#include "checkpoints/notes/postings.hpp"
#include "checkpoints/notes/scope.hpp"
#include "checkpoints/notes/vectors.hpp"
#include "support/error_codes.hpp"

namespace perdure {
namespace {

constexpr std::size_t rows_a_step = 256;

struct HistoryTotals {
  HistoryMark mark;
  std::uint64_t texts = 0;
  std::uint64_t length = 0;
};

HistoryTotals history_totals(const Transaction& transaction, const std::string& session) {
  auto bytes = get_checked(transaction, key_of(session, "x/m"));
  if (!bytes) {
    return {};
  }
  return {{take_number(*bytes), take_number(*bytes)}, take_number(*bytes), take_number(*bytes)};
}

struct Census {
  std::uint64_t records = 0;
  std::uint64_t damaged = 0;
};

void naming_notes(const std::function<void()>& work) {
  if (const Refusal damage = damage_in(work)) {
    throw Error(Error::Kind::damaged, "the store is damaged among its notes: " + *damage,
                ErrorCode::store_damaged);
  }
}

// A session knows the scopes that have notes of its own, so that those are removed with it.
void link_to_session(Transaction& transaction, const std::string& session,
                     const std::string& scope) {
  transaction.put(key_of(session, "m/") + scope, {});
}

class KeyedNotes final : public NoteStore {
 public:
  explicit KeyedNotes(OrderedKeys& keys) : keys_(&keys) {}

  NoteCounts change_all(std::span<const NoteChange> changes) override {
    NoteCounts counts;
    if (!changes.empty()) {
      write_large([&](Transaction& transaction) {
        counts = change_scope(transaction, changes);
        const std::string prefix = session_origin("");
        for (const NoteChange& change : changes) {
          if (change.origin.starts_with(prefix) && !change.added.empty()) {
            link_to_session(transaction, change.origin.substr(prefix.size()), change.scope);
          }
        }
      });
    }
    return counts;
  }

  std::size_t remove_scope(const std::string& scope) override {
    std::size_t count = 0;
    write_large([&](Transaction& transaction) {
      watch_scope(transaction, scope);
      count = get_if_sound(transaction, totals_key(scope))
                  ? read_totals(transaction, scope).notes
                  : transaction.rows(under(prefix_of(scope) + "n/")).size();
      erase_scope(transaction, scope);
    });
    return count;
  }

  void remove_origin(const std::string& origin) override {
    for (std::vector<Scope> page = scopes("", rows_a_step); !page.empty();
         page = scopes(page.back().name, rows_a_step)) {
      for (const std::string& scope : those_with(origin, page)) {
        change({.scope = scope, .origin = origin, .clears = true});
      }
    }
  }

  void add_user_templates(const std::vector<std::string>& templates) override {
    write([&](Transaction& transaction) {
      for (const std::string& text : templates) {
        if (const std::string key = "o/" + short_hash(text); !get_if_sound(transaction, key)) {
          put_checked(transaction, key, text);
        }
      }
    });
  }

  std::vector<std::string> user_templates() override {
    return read([&](const Transaction& transaction) {
      std::vector<std::string> templates;
      for (const Row& row : transaction.rows(under("o/"))) {
        templates.emplace_back(checked(row));
      }
      return templates;
    });
  }

  std::vector<Scope> scopes(const std::string& after, std::size_t count) override {
    return read([&](const Transaction& transaction) {
      const std::string all = totals_key("");
      std::vector<Scope> found;
      for (const Row& row : transaction.rows(following(all, after), count)) {
        found.push_back({std::string(row.key.substr(all.size())), number_at(transaction, row.key)});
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
      std::vector<Note> found;
      for (const Row& row :
           transaction.rows(following(prefix + "n/", number_bytes(after)), count)) {
        found.push_back(
            read_note(transaction, prefix, number_after(prefix + "n/", row.key)).value());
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
      return embedded_in(transaction, prefix_of(scope), short_hash(model));
    });
  }

  void add_vectors(const std::string& scope, const std::string& model, NoteNumber after,
                   const std::vector<Embedded>& vectors) override {
    write([&](Transaction& transaction) {
      if (!add_vectors_to(transaction, scope, short_hash(model), after, vectors)) {
        throw bad_input(fmt::format("{} gave vectors of another size before", model));
      }
    });
  }

  void remove_vectors(const std::string& scope) override {
    write_large([&](Transaction& transaction) { erase_all_vectors(transaction, scope); });
  }

  void scan_vectors(const std::string& scope, const std::string& model,
                    const VectorVisitor& visit) override {
    naming_notes([&] { scan_vectors_in(*keys_, prefix_of(scope), short_hash(model), visit); });
  }

  // A damaged mark reads as 0. Indexing a session's notes a second time changes nothing.
  std::optional<Backlog> backlog(const std::string& after) override {
    return read([&](const Transaction& transaction) -> std::optional<Backlog> {
      const std::vector<Row> next = transaction.rows(following(backlog_key(""), after), 1);
      if (next.empty()) {
        return std::nullopt;
      }
      const std::string session(next[0].key.substr(backlog_key("").size()));
      return Backlog{session, number_at(transaction, key_of(session, "q")),
                     number_at(transaction, backlog_key(session))};
    });
  }

  void work_off(const Backlog& seen, const std::vector<NoteChange>& changes, Seq indexed,
                bool finished) override {
    const std::string due = backlog_key(seen.session);
    const std::string mark = key_of(seen.session, "q");
    write([&](Transaction& transaction) {
      transaction.watch({due, mark});
      if (!transaction.get(due) || number_at(transaction, mark) != seen.indexed) {
        return;
      }
      for (const NoteChange& change : changes) {
        change_scope(transaction, {&change, 1});
        link_to_session(transaction, seen.session, change.scope);
      }
      put_checked(transaction, mark, number_bytes(indexed));
      if (finished && number_at(transaction, due) == seen.due) {
        transaction.erase(due);
      }
    });
  }

  HistoryMark history_mark(const std::string& session) override {
    return read(
        [&](const Transaction& transaction) { return history_totals(transaction, session).mark; });
  }

  // An owner that has been succeeded may still get here, with texts that are indexed already.
  void add_history(const std::string& session, const std::vector<EventTerms>& texts,
                   HistoryMark mark) override {
    write([&](Transaction& transaction) {
      transaction.watch({key_of(session, "x/m")});
      HistoryTotals totals = history_totals(transaction, session);
      if (mark.indexed < totals.mark.indexed) {
        return;
      }
      PostingEdits postings(key_of(session, "x/p/"));
      for (const auto& [seq, terms] : texts) {
        if (seq > totals.mark.indexed) {
          postings.add(seq, terms);
          ++totals.texts;
          totals.length += terms.length;
        }
      }
      postings.write(transaction);
      put_checked(transaction, key_of(session, "x/m"),
                  number_bytes(mark.indexed) + number_bytes(mark.reply) +
                      number_bytes(totals.texts) + number_bytes(totals.length));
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
    write([&](Transaction& transaction) {
      transaction.watch({key_of(session, "x/m")});
      transaction.erase_range(under(key_of(session, "x/")));
    });
  }

  std::vector<std::string> scope_damage(const std::string& scope) override {
    std::vector<std::string> damage;
    const auto check = [&](const char* part, const char* what) {
      const Census census = census_of(prefix_of(scope) + part);
      if (census.damaged > 0) {
        damage.push_back(fmt::format("{} of its {} records of {} fail their checksums",
                                     census.damaged, census.records, what));
      }
      return census.records;
    };
    const auto totals = [&] {
      return read([&](const Transaction& transaction) {
        return std::string(get_if_sound(transaction, totals_key(scope)).value_or(""));
      });
    };
    // The count says nothing if the scope changes meanwhile.
    const std::string before = totals();
    const std::uint64_t counted = check("n/", "notes");
    if (counted != (before.empty() ? 0 : number_after("", before)) && totals() == before) {
      damage.emplace_back("its totals are damaged, or notes are missing");
    }
    check("i/", "ids");
    check("f/", "files");
    check("p/", "words");
    check("e/", "models");
    check("v/", "vectors");
    return damage;
  }

  std::vector<std::string> session_damage(const std::string& session) override {
    std::vector<std::string> damage;
    if (census_of(key_of(session, "x/")).damaged > 0) {
      damage.emplace_back(
          "the index of its history is damaged; a search that meets it rebuilds it");
    }
    if (census_of(key_of(session, "q")).damaged > 0) {
      damage.emplace_back("the mark of its indexed notes is damaged; they will be indexed again");
    }
    return damage;
  }

 private:
  std::vector<std::string> those_with(const std::string& origin, const std::vector<Scope>& among) {
    std::vector<KeyRange> links;
    links.reserve(among.size());
    for (const Scope& scope : among) {
      links.push_back(under(origin_prefix(prefix_of(scope.name), origin)));
    }
    return read([&](const Transaction& transaction) {
      transaction.prefetch(links);
      std::vector<std::string> names;
      for (std::size_t place = 0; place < among.size(); ++place) {
        if (any_in(transaction, links[place])) {
          names.push_back(among[place].name);
        }
      }
      return names;
    });
  }

  // In steps, since a scope need not fit in memory.
  Census census_of(const std::string& prefix) {
    Census census;
    KeyRange rest = under(prefix);
    for (bool has_more = true; has_more;) {
      has_more = read([&](const Transaction& transaction) {
        const std::vector<Row> rows = transaction.rows(rest, rows_a_step);
        for (const Row& row : rows) {
          ++census.records;
          census.damaged += is_sound(row) ? 0 : 1;
          rest.first = only(row.key).end;
        }
        return rows.size() == rows_a_step;
      });
    }
    return census;
  }

  template <class Body>
  std::invoke_result_t<Body, const Transaction&> read(const Body& body) {
    std::invoke_result_t<Body, const Transaction&> result{};
    naming_notes([&] { result = keys_->query(body); });
    return result;
  }

  void write(const std::function<void(Transaction&)>& body) {
    naming_notes([&] { keys_->write(body); });
  }

  void write_large(const std::function<void(Transaction&)>& body) {
    naming_notes([&] { keys_->write_large(body); });
  }

  OrderedKeys* keys_;
};

}  // namespace

std::unique_ptr<NoteStore> notes_on(OrderedKeys& keys) {
  return std::make_unique<KeyedNotes>(keys);
}

std::string backlog_key(const std::string& session) { return "q/" + session; }

void remove_notes_of(Transaction& transaction, const std::string& session) {
  transaction.watch({backlog_key(session), key_of(session, "q"), key_of(session, "x/m")});
  for (const std::string& scope : names_under(transaction, key_of(session, "m/"))) {
    watch_scope(transaction, scope);
    // A scope without its totals can only be removed whole.
    if (get_if_sound(transaction, totals_key(scope))) {
      const NoteChange clearing{.scope = scope, .origin = session_origin(session), .clears = true};
      change_scope(transaction, {&clearing, 1});
    }
  }
  transaction.erase(backlog_key(session));
  for (const char* part : {"m/", "q", "x/"}) {
    transaction.erase_range(under(key_of(session, part)));
  }
}

}  // namespace perdure
