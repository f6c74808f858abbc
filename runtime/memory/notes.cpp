#include "runtime/memory/notes.hpp"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include <fmt/format.h>

#include "runtime/context/words/search.hpp"
#include "runtime/context/words/wording.hpp"
#include "runtime/memory/chunking.hpp"
#include "state/definition/memory.hpp"
#include "support/hash.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_label_bytes = 1000;
constexpr std::size_t max_labels = 1000;

std::string label_in(const Json& value, std::string_view key) {
  const std::string& text = value.is_number() ? value.digits() : value.text();
  if (!(value.is_null() || value.is_string() || value.is_number()) ||
      text.size() > max_label_bytes) {
    throw bad_input(fmt::format("'{}' must be text of at most {} bytes", key, max_label_bytes));
  }
  return text;
}

// A list, or one alone.
std::vector<std::string> labels_in(const Json& value, std::string_view key) {
  if (value.items().size() > max_labels) {
    throw bad_input(fmt::format("'{}' holds at most {} entries", key, max_labels));
  }
  std::vector<std::string> labels;
  for (const Json& item : value.is_array() ? value.items() : Json::Array{value}) {
    labels.push_back(label_in(item, key));
  }
  std::erase(labels, "");
  return labels;
}

// The notes of a session.

constexpr Seq events_a_step = 500;
constexpr std::size_t most_parts = 8;  // Of one message or answer.

class BacklogReader {
 public:
  BacklogReader(const Log& log, const Session& session)
      : log_(&log), session_(&session), origin_(session_origin(log.id)) {}

  void read(const Entry& entry) {
    if (const auto* remembered = std::get_if<Remembered>(&entry.event)) {
      if (is_shared(entry, remembered->scope)) {
        remember(entry, *remembered);
      }
    } else if (const auto* concluded = std::get_if<Concluded>(&entry.event)) {
      if (is_shared(entry, concluded->scope)) {
        conclude(*concluded);
      }
    } else {
      exclude(std::get<Excluded>(entry.event).ref, entry.seq);
    }
  }

  std::vector<NoteChange> finish() { return std::move(changes_); }

 private:
  // Whoever trusted a bundle was shown the scope that its last agent writes, and no other.
  [[nodiscard]] bool is_shared(const Entry& entry, const std::string& scope) const {
    return entry.seq > session_->provenance.imported_at || scope == written_scope(*session_);
  }

  [[nodiscard]] std::string id_of(Seq ref, std::size_t part = 0) const {
    return note_id(log_->id, ref) + (part == 0 ? "" : fmt::format(".{}", part + 1));
  }

  NoteChange& change_in(const std::string& scope) {
    return changes_.emplace_back(NoteChange{scope, origin_});
  }

  void remember(const Entry& entry, const Remembered& remembered) {
    NoteChange& change = change_in(remembered.scope);
    for (const std::string& id : remembered.replaces) {
      change.removed.push_back(id.starts_with('#') ? log_->id + id : id);
    }
    change.added.push_back(
        new_note({id_of(entry.seq), to_utf8(remembered.text), "remembered in session " + log_->id,
                  remembered.tags, entry.time, origin_},
                 {}));
  }

  void conclude(const Concluded& concluded) {
    NoteChange& change = change_in(concluded.scope);
    for (const Seq ref : concluded.refs) {
      const std::optional<Message> message =
          message_of(session_->context.window, entry_at(*log_, ref));
      const std::string text =
          message ? to_utf8(head(text_of(*message), 2 * most_parts * chunk_text_bytes)) : "";
      if (!message || std::ranges::count(session_->context.window.excluded, ref) > 0 ||
          kind_of(text) == MessageKind::chatter || holds_private_key(text)) {
        continue;
      }
      const char* speaker =
          std::holds_alternative<MessageAdded>(message->body) ? "the user" : "the agent";
      std::vector<Chunk> chunks = chunks_of(text, Markup::prose);
      for (std::size_t part = 0; part < std::min(chunks.size(), most_parts); ++part) {
        change.added.push_back(new_note({id_of(ref, part),
                                         std::move(chunks[part].text),
                                         fmt::format("{} in session {}", speaker, log_->id),
                                         {std::string(turn_tag)},
                                         message->time,
                                         origin_},
                                        origin_));
      }
    }
  }

  // From the scope that it went to, which the session may have left since.
  void exclude(Seq ref, Seq now) {
    const auto remove = [&](const Entry& entry, std::size_t) {
      const auto& concluded = std::get<Concluded>(entry.event);
      if (std::ranges::count(concluded.refs, ref) > 0 && is_shared(entry, concluded.scope)) {
        NoteChange& change = change_in(concluded.scope);
        for (std::size_t part = 0; part < most_parts; ++part) {
          change.removed.push_back(id_of(ref, part));
        }
      }
      return false;  // The first after a message is the only one that can hold it.
    };
    scan(*log_, {ref, now}, remove, {Concluded::type});
  }

  const Log* log_;
  const Session* session_;
  std::string origin_;
  std::vector<NoteChange> changes_;
};

}  // namespace

std::string tag_term(std::string_view tag) {
  return fmt::format("\x01{}", head(fold_forms(tag), max_term_bytes - 1));
}

NewNote new_note(Note note, std::string thread) {
  Terms terms = terms_of(note.text);
  for (const std::string& tag : note.tags) {
    terms.counts[tag_term(tag)] = 1;
  }
  return {std::move(note), std::move(terms), std::move(thread)};
}

void check_intake(const Intake& intake) {
  for (const Refusal& refusal : {check_scope(intake.scope), check_note("any", intake.tags)}) {
    if (refusal) {
      throw bad_input(*refusal);
    }
  }
}

GivenNote note_from(const Json& value, const Intake& intake) {
  if (!value["text"].is_string()) {
    throw bad_input("a note is a JSON object with a string under 'text'");
  }
  Note note{.id = label_in(value["id"], "id"),
            .text = redact(intake.secrets, value["text"].text()),
            .source = redact(intake.secrets, label_in(value["source"], "source")),
            .tags = intake.tags,
            .time = wall_clock()};
  for (const std::string& tag : labels_in(value["tags"], "tags")) {
    if (std::ranges::count(note.tags, tag) == 0) {
      note.tags.push_back(redact(intake.secrets, tag));
    }
  }
  throw_if_refused(check_note(note.text, note.tags));
  if (holds_private_key(note.text) || holds_secret(intake.secrets, note.id)) {
    throw bad_input("the note holds a private key, or its id a secret");
  }
  if (note.id.empty()) {
    note.id = digest(note.source + '\n' + note.text).substr(0, 16);
  }
  return {std::move(note), labels_in(value["replaces"], "replaces")};
}

std::vector<GivenNote> notes_in_lines(std::string_view text, const Intake& intake) {
  std::vector<GivenNote> notes;
  std::unordered_map<std::string, std::size_t> places;
  read_json_lines(text, "", [&](const Json& value) {
    GivenNote given = note_from(value, intake);
    const auto [place, is_new] = places.try_emplace(given.note.id, notes.size());
    if (is_new) {
      notes.push_back(std::move(given));
    } else if (notes[place->second].note.text != given.note.text) {
      throw bad_input(fmt::format("an earlier line has the id '{}' too", brief(given.note.id, 80)));
    }
  });
  return notes;
}

void add_to_change(NoteChange& change, std::span<GivenNote> given) {
  std::unordered_map<std::string, std::size_t> last_replaced_by;
  for (std::size_t place = 0; place < given.size(); ++place) {
    for (std::string& id : given[place].replaces) {
      last_replaced_by[id] = place;
      change.removed.push_back(std::move(id));
    }
  }
  for (std::size_t place = 0; place < given.size(); ++place) {
    Note& note = given[place].note;
    if (const auto by = last_replaced_by.find(note.id);
        by == last_replaced_by.end() || by->second <= place) {
      note.origin = change.origin;
      std::string thread = note.source;
      change.added.push_back(new_note(std::move(note), std::move(thread)));
    }
  }
}

// At the log's end it stays at the last event that it used, since a continuation that is imported
// can take the place of those after it.
BacklogStep next_backlog_step(const Log& log, const Session& session, Seq indexed) {
  if (!is_vouched_for(session)) {
    return {.indexed = indexed};
  }
  const Span span{std::max(indexed, session.context.memory.after) + 1,
                  std::max(indexed, session.context.memory.after) + events_a_step};
  const bool finished = span.last >= log.head.seq;
  BacklogReader reader(log, session);
  const auto read = [&](const Entry& entry, std::size_t) {
    reader.read(entry);
    indexed = entry.seq;
    return true;
  };
  scan(log, span, read, {Remembered::type, Concluded::type, Excluded::type});
  return {reader.finish(), finished ? std::max(indexed, span.first - 1) : span.last, finished};
}

std::string note_id(const std::string& session, Seq ref) {
  return fmt::format("{}#{}", session, ref);
}

Seq ref_of(const Note& note) {
  const std::string_view digits = std::string_view(note.id).substr(note.id.rfind('#') + 1);
  Seq ref = 0;
  std::from_chars(digits.begin(), digits.end(), ref);
  return ref;
}

}  // namespace perdure
