#include "checkpoints/postgres/notes.hpp"

#include <fmt/core.h>

#include "checkpoints/postgres/note_records.hpp"
#include "checkpoints/records.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int rows_a_page = 4096;

// The concatenation keeps the planner on the index of terms, which alone narrows it to the owner.
std::string select_postings(const char* totals, const char* texts, const char* owner) {
  return fmt::format(
      "select totals.*, (select string_agg(posting(number, length, terms, counts, term), '') "
      "from {} where terms @> array[term] and {} || '' = $1) from ({}) totals "
      "left join unnest($2::bigint[]) with ordinality wanted (term, place) on true order by place",
      texts, owner, totals);
}

using RowVisitor = std::function<void(const Rows&, int)>;

class PostgresNotes final : public NoteStore {
 public:
  explicit PostgresNotes(Client& client) : client_(&client) {}

  NoteCounts change(const NoteChange& change) override {
    const Json counts = client_->write("change_notes", {serialize(change_row(change))});
    return {size_in(counts.items().at(0)), size_in(counts.items().at(1))};
  }

  std::size_t remove_scope(const std::string& scope) override {
    return size_in(client_->write("remove_scope", {scope}));
  }

  std::vector<Scope> scopes(const std::string& after, std::size_t count) override {
    const Rows rows = client_->retrying(
        "select name, notes from scopes where name > $1 order by name limit $2", {after, count});
    std::vector<Scope> found;
    found.reserve(rows.size());
    for (int row = 0; row < rows.size(); ++row) {
      found.push_back({std::string(rows.bytes(row, 0)), rows.count(row, 1)});
    }
    return found;
  }

  std::optional<Note> note(const std::string& scope, NoteNumber number) override {
    const Rows rows = client_->retrying(
        "select number, time, record from notes where scope = $1 and number = $2", {scope, number});
    return rows.size() > 0 ? std::optional(note_in(rows, 0, scope)) : std::nullopt;
  }

  std::vector<Note> notes(const std::string& scope, NoteNumber after, std::size_t count) override {
    const Rows rows = client_->retrying(
        "select number, time, record from notes where scope = $1 and number > $2 "
        "order by number limit $3",
        {scope, after, count});
    std::vector<Note> found;
    found.reserve(rows.size());
    for (int row = 0; row < rows.size(); ++row) {
      found.push_back(note_in(rows, row, scope));
    }
    return found;
  }

  std::map<std::string, std::string> stamps(const std::string& scope) override {
    const Rows rows = stamp_rows(scope);
    const std::string place = stamp_place(scope);
    std::map<std::string, std::string> found;
    for (int row = 0; row < rows.size(); ++row) {
      found.emplace(without_checksum(place, rows.bytes(row, 0)),
                    rows.is_null(row, 1) ? "" : without_checksum(place, rows.bytes(row, 1)));
    }
    return found;
  }

  Postings postings(const std::string& scope, const std::vector<std::string>& terms) override {
    return find(select_postings("select notes, length from scopes where name = $1::bytea", "notes",
                                "scope"),
                scope, terms);
  }

  NoteNumber embedded(const std::string& scope, const std::string& model) override {
    return client_
        ->retrying("select max(embedded) from models where scope = $1 and model = $2",
                   {scope, name_key(model)})
        .count(0, 0);
  }

  void add_vectors(const std::string& scope, const std::string& model, NoteNumber after,
                   const std::vector<Embedded>& vectors) override {
    const std::string key = name_key(model);
    Columns columns({SqlType::bigint, SqlType::bigint, SqlType::bytea});
    for (const auto& [note, vector] : vectors) {
      columns.add({note.number, text_sum(note.text),
                   with_checksum(vector_place(scope, key, note.number), vector)});
    }
    Parameters parameters{scope, key, to_utf8(model), after};
    columns.move_to(parameters);
    client_->write("add_vectors", std::move(parameters));
  }

  void remove_vectors(const std::string& scope) override {
    client_->write("remove_vectors", {scope});
  }

  void scan_vectors(const std::string& scope, const std::string& model,
                    const VectorVisitor& visit) override {
    const std::string key = name_key(model);
    for_each_vector(scope, key, [&](const Rows& rows, int row) {
      const NoteNumber number = rows.count(row, 0);
      visit(number, without_checksum(vector_place(scope, key, number), rows.bytes(row, 1)));
    });
  }

  std::optional<Backlog> backlog(const std::string& after) override {
    const Rows rows = client_->retrying(
        "select session, indexed, due from backlog where queued and session > $1 "
        "order by session limit 1",
        {after});
    if (rows.size() == 0) {
      return std::nullopt;
    }
    return Backlog{std::string(rows.bytes(0, 0)), rows.count(0, 1), rows.count(0, 2)};
  }

  void work_off(const Backlog& seen, const std::vector<NoteChange>& changes, Seq indexed,
                bool finished) override {
    Json::Array rows;
    for (const NoteChange& change : changes) {
      rows.push_back(change_row(change));
    }
    client_->write("work_off", {seen.session, seen.indexed, seen.due, serialize(std::move(rows)),
                                indexed, finished});
  }

  HistoryMark history_mark(const std::string& session) override {
    const Rows rows =
        client_->retrying("select indexed, reply from history_marks where session = $1", {session});
    return rows.size() > 0 ? HistoryMark{rows.count(0, 0), rows.count(0, 1)} : HistoryMark();
  }

  void add_history(const std::string& session, const std::vector<EventTerms>& texts,
                   HistoryMark mark) override {
    Json::Array rows;
    for (const EventTerms& text : texts) {
      rows.push_back(history_row(session, text));
    }
    client_->write("add_history", {session, serialize(std::move(rows)), mark.indexed, mark.reply});
  }

  Postings history_postings(const std::string& session,
                            const std::vector<std::string>& terms) override {
    return find(select_postings("select texts, length from history_marks where session = $1::text",
                                "history", "session"),
                session, terms);
  }

  void remove_history(const std::string& session) override {
    client_->write("remove_history", {session});
  }

  std::vector<std::string> scope_damage(const std::string& scope) override {
    std::map<std::string, Census> parts;
    for_each_row(
        "select number, time, length, terms::text, counts, terms_sum, record from notes "
        "where scope = $3 and number > $1 order by number limit $2",
        {scope}, [&](const Rows& rows, int row) {
          count_record(parts["notes"], has_checksum(note_place(scope), rows.bytes(row, 6)));
          count_record(parts["words"], has_sound_terms(rows, row));
        });
    const Rows stamps = stamp_rows(scope);
    for (int row = 0; row < stamps.size(); ++row) {
      count_record(parts["files"], has_checksum(stamp_place(scope), stamps.bytes(row, 0)) &&
                                       (stamps.is_null(row, 1) ||
                                        has_checksum(stamp_place(scope), stamps.bytes(row, 1))));
    }
    const Rows models = client_->retrying("select model from models where scope = $1", {scope});
    for (int model = 0; model < models.size(); ++model) {
      const std::string key(models.bytes(model, 0));
      for_each_vector(scope, key, [&](const Rows& rows, int row) {
        count_record(parts["vectors"], has_checksum(vector_place(scope, key, rows.count(row, 0)),
                                                    rows.bytes(row, 1)));
      });
    }

    std::vector<std::string> damage;
    for (const auto& [what, census] : parts) {
      report_damage(census, what, damage);
    }
    const Rows miscounted = client_->retrying(
        "select from scopes where name = $1 and notes <> (select count(*) from notes "
        "where scope = $1)",
        {scope});
    if (miscounted.size() > 0) {
      damage.emplace_back("its totals are damaged, or notes are missing");
    }
    return damage;
  }

  std::vector<std::string> session_damage(const std::string& session) override {
    Census census;
    for_each_row(
        "select number, 0::bigint, length, terms::text, counts, terms_sum from history "
        "where session = $3 and number > $1 order by number limit $2",
        {session},
        [&](const Rows& rows, int row) { count_record(census, has_sound_terms(rows, row)); });
    if (census.damaged > 0) {
      return {"the index of its history is damaged, so a search may miss some of it"};
    }
    return {};
  }

 private:
  static std::size_t size_in(const Json& number) {
    return static_cast<std::size_t>(number.integer().value());
  }

  Rows stamp_rows(const std::string& scope) {
    return client_->retrying("select name, stamp from stamps where scope = $1", {scope});
  }

  Postings find(const std::string& statement, const std::string& owner,
                const std::vector<std::string>& terms) {
    std::vector<std::int64_t> keys;
    keys.reserve(terms.size());
    for (const std::string& term : terms) {
      keys.push_back(term_key(owner, term));
    }
    return postings_in(client_->retrying(statement, {owner, array_of(SqlType::bigint, keys)}),
                       terms.size());
  }

  // A page at a time. The statement's first column is a number; it takes the one to go on after,
  // and a limit, before its own parameters.
  void for_each_row(const std::string& statement, Parameters parameters, const RowVisitor& visit) {
    parameters.insert(parameters.begin(), {0, rows_a_page});
    for (;;) {
      const Rows rows = client_->retrying(statement, parameters);
      for (int row = 0; row < rows.size(); ++row) {
        visit(rows, row);
      }
      if (rows.size() < rows_a_page) {
        return;
      }
      parameters.front() = rows.number(rows_a_page - 1, 0);
    }
  }

  void for_each_vector(const std::string& scope, const std::string& model_key,
                       const RowVisitor& visit) {
    for_each_row(
        "select number, record from vectors where scope = $3 and model = $4 and number > $1 "
        "order by number limit $2",
        {scope, model_key}, visit);
  }

  Client* client_;
};

}  // namespace

std::unique_ptr<NoteStore> postgres_notes(Client& client) {
  return std::make_unique<PostgresNotes>(client);
}

}  // namespace perdure
