#include "checkpoints/postgres/schema.hpp"

#include <boost/algorithm/hex.hpp>
#include <fmt/format.h>

#include "checkpoints/notes/notes.hpp"
#include "checkpoints/notes/vectors.hpp"
#include "checkpoints/postgres/keys.hpp"
#include "checkpoints/postgres/sql.hpp"
#include "support/json.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

constexpr std::int64_t format_version = 2;
constexpr int rows_a_step = 1024;

// A migration as a whole may take any time.
Deadline for_one_step() {
  return [end = boot_clock() + 600'000] { return end; };
}

std::int64_t stored_format(Connection& connection, const Deadline& deadline) {
  constexpr std::string_view no_such_table = "42P01";
  try {
    return connection.run(statement("format"), {}, deadline).number(0, 0);
  } catch (const SqlError& error) {
    if (error.is(no_such_table)) {
      return 0;
    }
    throw;
  }
}

// Moves the notes of format 1 from their tables to the ordered keys.
class NoteMigration {
 public:
  NoteMigration(Connection& connection, const TermsOf& terms_of)
      : connection_(&connection),
        terms_of_(&terms_of),
        keys_([this](const Parameters& parameters) { return read("keys", parameters); },
              [this](const Parameters& parameters) {
                const std::string call = "select " + call_of("write_keys", parameters.size());
                return !connection_->run(call, parameters, for_one_step()).is_null(0, 0);
              }) {}

  void run() {
    const Rows scopes = read("old_scopes", {});
    for (int row = 0; row < scopes.size(); ++row) {
      const std::string scope(scopes.bytes(row, 0));
      move_stamps(scope);
      move_notes(scope,
                 {.last = scopes.count(row, 1), .thread = std::string(scopes.bytes(row, 2))});
      const Rows models = read("old_models", {scope});
      for (int model = 0; model < models.size(); ++model) {
        move_vectors(scope, std::string(models.bytes(model, 0)));
      }
    }
    move_backlog();
  }

 private:
  Rows read(std::string_view name, const Parameters& parameters) {
    return connection_->run(statement(name), parameters, for_one_step());
  }

  // A file that loses its stamp is read again.
  void move_stamps(const std::string& scope) {
    const Rows rows = read("old_stamps", {scope});
    const auto text = [&, place = "stamp " + scope](int row, int column) {
      const std::string_view record = rows.bytes(row, column);
      return std::string(has_checksum(place, record) ? without_checksum(place, record) : "");
    };
    keys_.write([&](Transaction& transaction) {
      for (int row = 0; row < rows.size(); ++row) {
        if (!text(row, 0).empty()) {
          put_stamp(transaction, prefix_of(scope), text(row, 0), text(row, 1));
        }
      }
    });
  }

  void move_notes(const std::string& scope, const ScopeTotals& end) {
    for (NoteNumber after = 0;;) {
      const Rows rows = read("old_notes", {scope, after, rows_a_step});
      const std::vector<NewNote> notes = notes_in(rows, scope);
      keys_.write([&](Transaction& transaction) {
        restore_notes(transaction, scope, notes, end);
        for (const NewNote& added : notes) {
          if (const std::string& origin = added.note.origin;
              origin.starts_with(session_origin(""))) {
            transaction.put(key_of(origin.substr(session_origin("").size()), "m/") + scope, {});
          }
        }
      });
      if (rows.size() < rows_a_step) {
        return;
      }
      after = rows.count(rows_a_step - 1, 0);
    }
  }

  [[nodiscard]] std::vector<NewNote> notes_in(const Rows& rows, const std::string& scope) const {
    const std::string place = "note " + scope;
    std::vector<NewNote> notes;
    for (int row = 0; row < rows.size(); ++row) {
      if (!has_checksum(place, rows.bytes(row, 2))) {
        log_warning(fmt::format("a note in the scope {} is damaged, and is left out", scope));
        continue;
      }
      const Json record = parse_stored_json(without_checksum(place, rows.bytes(row, 2)));
      const Json::Array& parts = record.items();
      const Note note{parts.at(0).text(),    parts.at(1).text(),  parts.at(2).text(),
                      texts_in(parts.at(3)), rows.number(row, 1), parts.at(4).text(),
                      rows.count(row, 0)};
      notes.push_back({note, (*terms_of_)(note)});
    }
    return notes;
  }

  // It stops at a damaged vector. A search embeds the notes from there on again.
  void move_vectors(const std::string& scope, const std::string& model) {
    const std::string hash = boost::algorithm::unhex(model);
    for (NoteNumber after = 0;;) {
      const Rows rows = read("old_vectors", {scope, model, after, rows_a_step});
      int row = 0;
      keys_.write([&](Transaction& transaction) {
        const std::string prefix = prefix_of(scope);
        transaction.prefetch({numbered(
            prefix + "n/", {after, rows.size() > 0 ? rows.count(rows.size() - 1, 0) : after})});
        std::vector<Embedded> vectors;
        for (row = 0; row < rows.size(); ++row) {
          const std::string place =
              fmt::format("vector {} {} {}", model, rows.count(row, 0), scope);
          if (!has_checksum(place, rows.bytes(row, 1))) {
            break;
          }
          if (const std::optional<Note> note = read_note(transaction, prefix, rows.count(row, 0))) {
            vectors.push_back({*note, std::string(without_checksum(place, rows.bytes(row, 1)))});
          }
        }
        static_cast<void>(add_vectors_to(transaction, scope, hash,
                                         embedded_in(transaction, prefix, hash), vectors));
      });
      if (row < rows_a_step) {
        return;
      }
      after = rows.count(rows_a_step - 1, 0);
    }
  }

  void move_backlog() {
    const Rows rows = read("old_backlog", {});
    keys_.write([&](Transaction& transaction) {
      for (int row = 0; row < rows.size(); ++row) {
        const std::string session(rows.bytes(row, 0));
        put_checked(transaction, key_of(session, "q"), number_bytes(rows.count(row, 2)));
        if (rows.flag(row, 3)) {
          put_checked(transaction, backlog_key(session), number_bytes(rows.count(row, 1)));
        }
      }
    });
  }

  Connection* connection_;
  const TermsOf* terms_of_;
  RemoteKeys keys_;
};

void migrate(Connection& connection, const TermsOf& terms_of) {
  const auto run = [&](std::string_view script) {
    return connection.run_script(std::string(script), for_one_step());
  };
  // Another process may have done it while this one waited for the lock.
  const std::string found(run(find_sql("prepare.sql").value()).bytes(0, 0));
  if (found == "0" || found == "1") {
    std::string script =
        found == "0" ? std::string(find_sql("tables.sql").value()) : statement("retire_format_1");
    for (const char* file : {"receipts.sql", "leases.sql", "keys.sql", "log.sql"}) {
      script += find_sql(file).value();
    }
    run(script);
    if (found == "1") {
      NoteMigration(connection, terms_of).run();
      run(statement("drop_format_1"));
    }
    connection.run(statement("set_format"), {format_version}, for_one_step());
  }
  run("commit");
}

}  // namespace

void prepare_schema(Connection& connection, const Deadline& deadline, const TermsOf& terms_of) {
  std::int64_t format = stored_format(connection, deadline);
  if (format < format_version) {
    try {
      migrate(connection, terms_of);
    } catch (...) {
      connection.close();
      throw;
    }
    format = stored_format(connection, for_one_step());
  }
  if (format != format_version) {
    throw other_format("this database", std::to_string(format), std::to_string(format_version));
  }
}

}  // namespace perdure
